#include "desc/params_info.h"

#include <algorithm>
#include <map>

#include "desc/file_kind.h"
#include "desc/pickle.h"

namespace oarlock {
namespace {

// The instructions of a pickle that dictionaries of text and flags need.
enum Opcode : char {
  kProtocol = '\x80',
  kStop = '.',
  kMark = '(',
  kEmptyDict = '}',
  kSetItem = 's',
  kSetItems = 'u',
  kTrue = '\x88',
  kFalse = '\x89',
  kText = 'X',
  kPut = 'q',
  kLongPut = 'r',
  kGet = 'h',
  kLongGet = 'j',
};

constexpr size_t kMaxBytes = size_t{64} << 20;
constexpr size_t kMaxKeys = 64;
constexpr size_t kMaxName = 4096;

class Pickler {
 public:
  std::string Run(const std::vector<ParamInfo>& entries) {
    out_ = {kProtocol, 2};
    Dict(entries.size(), [&](size_t i) { Entry(entries[i]); });
    return out_ + static_cast<char>(kStop);
  }

 private:
  void Entry(const ParamInfo& entry) {
    Text(entry.name);
    std::vector<std::pair<std::string_view, Opcode>> fields;
    if (entry.structured_name) fields.emplace_back("structured_name", kText);
    if (entry.stop_gradient)
      fields.emplace_back("stop_gradient", *entry.stop_gradient ? kTrue : kFalse);
    if (entry.trainable) fields.emplace_back("trainable", *entry.trainable ? kTrue : kFalse);
    Dict(fields.size(), [&](size_t i) {
      Key(fields[i].first);
      if (fields[i].second == kText) {
        Text(entry.structured_name.value_or(""));
      } else {
        out_ += fields[i].second;
      }
    });
  }

  template <typename Item>
  void Dict(size_t size, Item item) {
    constexpr size_t kBatch = 1000;
    out_ += kEmptyDict;
    Memo(kPut, kLongPut, memo_size_++);
    for (size_t first = 0; size > 0 && first <= size; first += kBatch) {
      if (size > 1) out_ += kMark;
      for (size_t i = first; i < std::min(size, first + kBatch); ++i) item(i);
      out_ += size > 1 ? kSetItems : kSetItem;
    }
  }

  // Python writes the second use of a string object as a reference.
  void Key(std::string_view key) {
    const auto [known, added] = keys_.emplace(key, memo_size_);
    if (added) return Text(key);
    Memo(kGet, kLongGet, known->second);
  }

  void Text(std::string_view text) {
    Wide(kText, text.size());
    out_ += text;
    Memo(kPut, kLongPut, memo_size_++);
  }

  void Memo(Opcode narrow, Opcode wide, uint32_t index) {
    if (index > 0xff) return Wide(wide, index);
    out_ += {narrow, static_cast<char>(index)};
  }

  void Wide(Opcode opcode, uint32_t number) {
    out_ += opcode;
    out_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  std::string out_;
  uint32_t memo_size_ = 0;
  std::map<std::string_view, uint32_t> keys_;
};

}  // namespace

absl::StatusOr<std::vector<ParamInfo>> ParseParamsInfo(std::string_view bytes) {
  if (KindOfFile(bytes) != FileKind::kPickle) return WrongKindOfFile(bytes, "a .pdiparams.info");
  OARLOCK_REQUIRE(bytes.size() <= kMaxBytes, "a .pdiparams.info cannot exceed 64 MiB");
  OARLOCK_ASSIGN_OR_RETURN(const Pickle pickle, ReadPickle(bytes, {}));
  constexpr std::string_view kWrongShape = "expected a dictionary from names to their flags";
  const Pickled& top = pickle.front();
  OARLOCK_REQUIRE(top.kind == Pickled::kDict, kWrongShape);
  std::vector<ParamInfo> entries;
  size_t name_bytes = 0;  // References could repeat a long name without bound.
  for (size_t i = 0; i < top.items.size(); i += 2) {
    const Pickled& name = *top.items[i];
    const Pickled& fields = *top.items[i + 1];
    OARLOCK_REQUIRE(name.kind == Pickled::kText && name.text.size() <= kMaxName &&
                        fields.kind == Pickled::kDict && fields.items.size() <= 2 * kMaxKeys &&
                        name_bytes <= kMaxBytes,
                    kWrongShape);
    ParamInfo& entry = entries.emplace_back(std::string(name.text));
    name_bytes += sizeof(entry) + name.text.size();
    for (size_t j = 0; j < fields.items.size(); j += 2) {
      const std::string_view key = fields.items[j]->text;
      const Pickled& value = *fields.items[j + 1];
      if (value.kind == Pickled::kNone) continue;
      OARLOCK_REQUIRE(value.text.size() <= kMaxName, kWrongShape);
      name_bytes += value.text.size();
      if (key == "structured_name") entry.structured_name = value.text;
      if (key == "stop_gradient") entry.stop_gradient = value.number != 0;
      if (key == "trainable") entry.trainable = value.number != 0;
    }
  }
  return entries;
}

std::string SerializeParamsInfo(const std::vector<ParamInfo>& entries) {
  return Pickler().Run(entries);
}

}  // namespace oarlock
