#include "desc/params_info.h"

#include <algorithm>
#include <deque>
#include <map>

#include "desc/byte_reader.h"
#include "desc/file_kind.h"

namespace oarlock {
namespace {

// The instructions that dictionaries of plain values need. None of them calls anything.
enum Opcode : char {
  kProtocol = '\x80',
  kFrame = '\x95',
  kStop = '.',
  kMark = '(',
  kEmptyDict = '}',
  kSetItem = 's',
  kSetItems = 'u',
  kNone = 'N',
  kTrue = '\x88',
  kFalse = '\x89',
  kSmallInt = 'K',
  kText = 'X',
  kShortText = '\x8c',
  kBytes = 'T',
  kShortBytes = 'U',
  kPut = 'q',
  kLongPut = 'r',
  kMemoize = '\x94',
  kGet = 'h',
  kLongGet = 'j',
};

constexpr size_t kMaxBytes = size_t{64} << 20;
constexpr size_t kMaxKeys = 64;
constexpr size_t kMaxName = 4096;
constexpr std::string_view kDamaged = "the pickle is cut short or damaged";

struct Object {
  enum class Kind { kNothing, kBool, kString, kDict } kind = Kind::kNothing;
  bool flag = false;
  std::string_view text;
  std::vector<std::pair<const Object*, const Object*>> items;
};

class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : reader_(bytes) {}

  absl::StatusOr<const Object*> Run() {
    for (char opcode = reader_.Read<char>(); opcode != kStop; opcode = reader_.Read<char>()) {
      OARLOCK_REQUIRE(!reader_.cut() && objects_.size() < kMaxBytes / sizeof(Object), kDamaged);
      OARLOCK_RETURN_IF_ERROR(Step(opcode));
    }
    OARLOCK_REQUIRE(stack_.size() == 1, kDamaged);
    return stack_.back();
  }

 private:
  absl::Status Step(char opcode) {
    switch (opcode) {
      case kProtocol:
      case kFrame:
        reader_.Take(opcode == kFrame ? 8 : 1);
        return absl::OkStatus();
      case kMark:
        marks_.push_back(stack_.size());
        return absl::OkStatus();
      case kEmptyDict:
        return Push({Object::Kind::kDict});
      case kNone:
        return Push({});
      case kTrue:
      case kFalse:
        return Push({Object::Kind::kBool, opcode == kTrue});
      case kSmallInt:
        return Push({Object::Kind::kBool, Number(false) != 0});
      case kText:
      case kBytes:
      case kShortText:
      case kShortBytes:
        return Push({.kind = Object::Kind::kString,
                     .text = reader_.Take(Number(opcode == kText || opcode == kBytes))});
      case kPut:
      case kLongPut:
      case kMemoize: {
        const size_t key = opcode == kMemoize ? memo_.size() : Number(opcode == kLongPut);
        OARLOCK_REQUIRE(!stack_.empty() && key <= objects_.size(), kDamaged);
        memo_[key] = stack_.back();
        return absl::OkStatus();
      }
      case kGet:
      case kLongGet: {
        const auto found = memo_.find(Number(opcode == kLongGet));
        OARLOCK_REQUIRE(found != memo_.end(), kDamaged);
        stack_.push_back(found->second);
        return absl::OkStatus();
      }
      case kSetItem:
        return SetItems(stack_.size() - 2);
      case kSetItems: {
        OARLOCK_REQUIRE(!marks_.empty(), kDamaged);
        const size_t first = marks_.back();
        marks_.pop_back();
        return SetItems(first);
      }
      default:
        return Invalid("the pickle holds more than names and flags (instruction 0x",
                       absl::Hex(static_cast<uint8_t>(opcode)), "), and is not read");
    }
  }

  uint32_t Number(bool wide) { return wide ? reader_.Read<uint32_t>() : reader_.Read<uint8_t>(); }

  absl::Status Push(Object object) {
    OARLOCK_REQUIRE(object.text.size() <= kMaxName, kDamaged);
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return absl::OkStatus();
  }

  absl::Status SetItems(size_t first) {
    OARLOCK_REQUIRE(first >= 1 && first <= stack_.size() && (stack_.size() - first) % 2 == 0,
                    kDamaged);
    for (size_t i = first; i < stack_.size(); i += 2) {
      stack_[first - 1]->items.emplace_back(stack_[i], stack_[i + 1]);
    }
    stack_.resize(first);
    return absl::OkStatus();
  }

  ByteReader reader_;
  std::deque<Object> objects_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::map<size_t, Object*> memo_;
};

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
  Unpickler unpickler(bytes);
  OARLOCK_ASSIGN_OR_RETURN(const Object* top, unpickler.Run());
  constexpr std::string_view kWrongShape = "expected a dictionary from names to their flags";
  OARLOCK_REQUIRE(top->kind == Object::Kind::kDict, kWrongShape);
  std::vector<ParamInfo> entries;
  size_t name_bytes = 0;  // References could repeat a long name without bound.
  for (const auto& [name, fields] : top->items) {
    OARLOCK_REQUIRE(name->kind == Object::Kind::kString && fields->kind == Object::Kind::kDict &&
                        fields->items.size() <= kMaxKeys && name_bytes <= kMaxBytes,
                    kWrongShape);
    ParamInfo& entry = entries.emplace_back(std::string(name->text));
    name_bytes += sizeof(entry) + name->text.size();
    for (const auto& [key, value] : fields->items) {
      if (value->kind == Object::Kind::kNothing) continue;
      name_bytes += value->text.size();
      if (key->text == "structured_name") entry.structured_name = value->text;
      if (key->text == "stop_gradient") entry.stop_gradient = value->flag;
      if (key->text == "trainable") entry.trainable = value->flag;
    }
  }
  return entries;
}

std::string SerializeParamsInfo(const std::vector<ParamInfo>& entries) {
  return Pickler().Run(entries);
}

}  // namespace oarlock
