#include <map>

#include "converters/pir/graph_form.h"
#include "converters/pir/json_values.h"
#include "converters/pir/pir.h"
#include "ir/program.h"
#include "ir/regions.h"

namespace oarlock {
namespace pir {
namespace {

Json TypeOf(const Value& value) {
  if (!value.home()) return EncodeType({});
  const std::string& stored = value.home()->details().extra;
  return stored.empty() ? EncodeType(value.home()->type()) : Reparse(stored);
}

Json Entry(std::string_view name, const AttrValue& value) {
  return {{"N", name}, {"AT", EncodeAttr(name, value)}};
}

// Puts the flags of the results into their entry of OA.
void AddFlag(const Op& op, const std::string& name, Flag Flags::* field,
             std::map<std::string, AttrValue>& entries) {
  const std::span<Value> results = op.Outputs(kResults);
  for (const Value& result : results) {
    const Flag flag = result.home() ? result.home()->flags().*field : Flag::kAbsent;
    if (flag == Flag::kAbsent) continue;
    AttrValue& entry = entries[name];
    if (entry.kind != AttrKind::kBools) entry = AttrValue(AttrKind::kBools);
    entry.ints.resize(results.size());
    entry.ints[&result - results.data()] = flag == Flag::kTrue;
  }
}

Json ResultAttrs(const Op& op) {
  std::map<std::string, AttrValue> entries;
  for (const Attr& attr : op.stored_attrs()) {
    if (!attr.name.str().starts_with(kResultAttrPrefix)) continue;
    entries.emplace(attr.name.str().substr(kResultAttrPrefix.size()), attr.value);
  }
  AddFlag(op, "stop_gradient", &Flags::stop_gradient, entries);
  AddFlag(op, "persistable", &Flags::persistable, entries);
  Json list = Json::array();
  for (const std::string& name : op.attrs().Strings(kResultAttrOrder)) {
    if (const auto entry = entries.extract(name)) list.push_back(Entry(name, entry.mapped()));
  }
  for (const auto& [name, value] : entries) list.push_back(Entry(name, value));
  return list;
}

class Exporter {
 public:
  explicit Exporter(const Graph& graph) : graph_(graph), ids_(graph.value_id_bound()) {}

  Json Run() {
    Json file = Reparse(graph_.info().extra);
    if (file.is_null()) file["base_code"] = {{"magic", "pir"}, {"trainable", true}};
    trainable_ = file.at("base_code").value("trainable", false);
    file["base_code"]["version"] = graph_.info().version.value_or(kNewestPirVersion);
    file["program"]["regions"] = Json::array({WriteRegion(graph_.top())});
    return file;
  }

 private:
  Json WriteRegion(const Block& block) {
    const int64_t number = regions_++;
    Json json = Reparse(block.extra());
    json["#"] = absl::StrCat("block_", number);
    json["args"] = json["ops"] = Json::array();
    for (const Value* argument : block.arguments()) {
      if (argument->kind() == ValueKind::kCaptured) {
        ids_[argument->id()] = ids_[OperandOf(*argument)->get()->id()];
      } else if (argument->kind() == ValueKind::kBound) {
        ids_[argument->id()] = -++arguments_;
        json["args"].push_back({{"#", ids_[argument->id()]}, {"TT", TypeOf(*argument)}});
      } else if (argument->kind() == ValueKind::kInput) {
        ids_[argument->id()] = -++arguments_;
        if (!block.extra().empty()) continue;  // The file had none of their names and types.
        json["kwargs"].push_back(
            {{"#", ids_[argument->id()]}, {"TT", TypeOf(*argument)}, {"key", argument->name()}});
      } else {
        throw std::invalid_argument(absl::StrCat("no PIR op defines ", argument->name()));
      }
    }
    for (const Op& op : block.ops()) {
      if (!op.Is(kYield)) json["ops"].push_back(WriteOp(op));
    }
    return {{"#", absl::StrCat("region_", number)}, {"blocks", Json::array({std::move(json)})}};
  }

  Json WriteOp(const Op& op) {
    if (op.type().str().find('.') == std::string_view::npos) {
      throw std::invalid_argument(absl::StrCat(Describe(op), " is not a PIR op"));
    }
    const AttrValue* others = FindAttr(op.stored_attrs(), kOtherKeys);
    Json json = others ? EncodeAttr(kOtherKeys, *others) : UsualOtherKeys(op.type().str());
    json["#"] = EncodeOpName(op.type().str());
    json["O"] = Json::array();
    for (const Value& result : op.Outputs(kResults)) {
      if (result.home()) ids_[result.id()] = ++results_;
      json["O"].push_back({{"%", ids_[result.id()]}, {"TT", TypeOf(result)}});
    }
    op.Is(kParameter) ? WriteParameter(op, json) : WriteOrdinary(op, json);
    for (const Block* region : op.regions()) json["regions"].push_back(WriteRegion(*region));
    return json;
  }

  void WriteParameter(const Op& op, Json& json) const {
    const Value* result = op.Output(kResults);
    if (!result || !result->home()) throw std::invalid_argument("a parameter has no result");
    const Variable& home = *result->home();
    const AttrReader attrs = op.attrs();
    json["O"] = Json(json["O"][0]);
    json["A"] = {attrs.Int("is_distributed"), int{home.is_parameter()}, attrs.Int("need_clip"),
                 home.name()};
    if (trainable_) {
      json["OA"] = {int{home.persistable()}, int{home.stop_gradient()}, attrs.Int("trainable")};
    }
  }

  void WriteOrdinary(const Op& op, Json& json) const {
    json["I"] = json["A"] = Json::array();
    for (const Use& use : op.Inputs(kOperands)) {
      json["I"].push_back(Json::object({{"%", use.get() ? ids_[use.get()->id()] : 0}}));
    }
    for (const Attr& attr : op.stored_attrs()) {
      const std::string_view name = attr.name.str();
      if (name.starts_with(kResultAttrPrefix) || name == kResultAttrOrder || name == kOtherKeys) {
        continue;
      }
      json["A"].push_back(Entry(name, attr.value));
    }
    if (trainable_) json["OA"] = ResultAttrs(op);
  }

  const Graph& graph_;
  std::vector<int64_t> ids_;  // By value.
  bool trainable_ = false;
  int64_t regions_ = 0;
  int64_t arguments_ = 0;
  int64_t results_ = 0;
};

}  // namespace
}  // namespace pir

absl::StatusOr<std::string> ExportPirJson(const Graph& graph) {
  if (!IsPir(graph)) {
    return Unsupported("a program of ProgramDesc ops cannot be written as PIR JSON; write ",
                       ".pdmodel, which Paddle 3's predictor reads too");
  }
  try {
    return SerializeJson(pir::Exporter(graph).Run());
  } catch (const Json::exception& error) {
    return Invalid("the program cannot be written as PIR JSON: ", MessageOf(error));
  } catch (const std::logic_error& error) {
    return Invalid("the program cannot be written as PIR JSON: ", error.what());
  }
}

}  // namespace oarlock
