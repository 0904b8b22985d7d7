// CBOR, since names need not be UTF-8 and errors need not be finite. The elements of tensors follow
// it as they are.
#include "inspect/bisect/wire.h"

#include "nlohmann/json.hpp"

namespace oarlock {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Deviation, value, error, beyond_rounding, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, pass, pattern, number, block, op, before, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Unjudged, number, pass, pattern, block, op, reason, replaces)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rows, ids, height)

namespace bisect {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Definition, key, name, hash, text, operands, has_region, op)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Suspect, fault, step, names, has_root)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Position, running, attempting, failed_between, rewrites,
                                   rewrites_before_pass, decisions, key, suspect)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, position, failure, obstacle, message, refused, notice,
                                   digest, edits, max_errors, last, definitions, wrong_rewrite,
                                   wrong_value, unchecked, program)

namespace {

using Json = nlohmann::json;

std::string ToCbor(const Json& json) {
  std::string bytes;
  Json::to_cbor(json, bytes);
  return bytes;
}

// It ignores what follows the value.
Json FromCbor(const std::string& bytes) { return Json::from_cbor(bytes, /*strict=*/false); }

std::array<std::vector<NamedTensor>*, 4> TensorsOf(Trial& trial) {
  return {&trial.weights, &trial.outcome.outputs, &trial.outcome.state, &trial.observed};
}

}  // namespace

std::string Encode(const Position& position) { return ToCbor(position); }

Position DecodePosition(const std::string& bytes) {
  const Json json = Json::from_cbor(bytes, /*strict=*/true, /*allow_exceptions=*/false);
  return json.is_discarded() ? Position() : json.get<Position>();
}

std::string Encode(Trial trial) {
  Json head = trial;
  int64_t size = 0;
  for (const std::vector<NamedTensor>* list : TensorsOf(trial)) {
    Json entries = Json::array();
    for (const auto& [name, tensor] : *list) {
      entries.push_back(Json::array({name, tensor.dtype(), tensor.dims(), tensor.lod,
                                     tensor.rows ? Json(*tensor.rows) : Json(), size}));
      size += tensor.byte_size();
    }
    head["tensors"].push_back(std::move(entries));
  }
  head["size"] = size;
  std::string bytes = ToCbor(head);
  bytes.reserve(bytes.size() + size);
  for (const std::vector<NamedTensor>* list : TensorsOf(trial)) {
    for (const auto& [name, tensor] : *list)
      bytes.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  return bytes;
}

Trial DecodeTrial(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  const Json head = FromCbor(*owner);
  Trial trial = head.get<Trial>();
  const auto* elements = reinterpret_cast<const std::byte*>(owner->data() + owner->size()) -
                         head["size"].get<int64_t>();
  size_t index = 0;
  for (std::vector<NamedTensor>* list : TensorsOf(trial)) {
    for (const Json& entry : head["tensors"][index++]) {
      Tensor tensor(entry[1].get<DType>(), entry[2].get<Dims>(),
                    {owner, elements + entry[5].get<int64_t>()});
      entry[3].get_to(tensor.lod);
      if (!entry[4].is_null()) tensor.rows = std::make_shared<Rows>(entry[4].get<Rows>());
      list->push_back({entry[0].get<std::string>(), std::move(tensor)});
    }
  }
  return trial;
}

}  // namespace bisect
}  // namespace oarlock
