#include "desc/pickle.h"

#include <algorithm>
#include <map>

#include "absl/strings/escaping.h"
#include "desc/byte_reader.h"

namespace oarlock {
namespace {

constexpr size_t kMostSteps = 1 << 22;
constexpr std::string_view kDamaged = "the pickle is cut short or damaged";

class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::span<const std::string_view> names)
      : reader_(bytes), names_(names) {}

  absl::StatusOr<Pickle> Run() && {
    size_t steps = 0;
    for (char code = reader_.Read<char>(); code != '.'; code = reader_.Read<char>()) {
      OARLOCK_REQUIRE(!reader_.cut(), kDamaged);
      OARLOCK_REQUIRE(++steps < kMostSteps, "the pickle has more than ", kMostSteps, " parts");
      OARLOCK_RETURN_IF_ERROR(Step(code));
    }
    OARLOCK_REQUIRE(stack_.size() == 1, kDamaged);
    objects_.front() = *stack_.back();
    return std::move(objects_);
  }

 private:
  // The codes are those of Python's module pickletools.
  absl::Status Step(char code) {
    switch (code) {
      case '\x80':  // PROTO
      case '\x95':  // FRAME
        reader_.Take(code == '\x80' ? 1 : 8);
        return absl::OkStatus();
      case '(':
        marks_.push_back(stack_.size());
        return absl::OkStatus();
      case 'N':
        return Push({});
      case '\x88':
      case '\x89':
        return Push({Pickled::kInt, code == '\x88'});
      case 'K':
      case 'M':
        return Push({Pickled::kInt, Number(code == 'K' ? 1 : 2)});
      case 'J':
        return Push({Pickled::kInt, reader_.Read<int32_t>()});
      case '\x8a':  // LONG1. Only sizes are of interest, which are not negative.
        return Push({Pickled::kInt, Number(Number(1))});
      case 'G':
        return Push({.kind = Pickled::kFloat, .text = reader_.Take(8)});
      case '\x8c':
      case 'U':
        return PushString(Pickled::kText, 1);
      case 'X':
      case 'T':
        return PushString(Pickled::kText, 4);
      case 'C':
      case 'B':
        return PushString(Pickled::kBytes, code == 'C' ? 1 : 4);
      case '\x8e':
      case '\x96':
        return PushString(Pickled::kBytes, 8);
      case '}':
        return Push({Pickled::kDict});
      case ']':
      case ')':
        return Push({Pickled::kList});
      case '\x85':
      case '\x86':
      case '\x87':
        return Gather(Pickled::kList, stack_.size() - (code - '\x84'));
      case 't':
        return Gather(Pickled::kList, Mark());
      case 'a':
      case 'e':
        return Append(Pickled::kList, code == 'a' ? stack_.size() - 1 : Mark());
      case 's':
      case 'u':
        return Append(Pickled::kDict, code == 's' ? stack_.size() - 2 : Mark());
      case 'q':
      case 'r':
      case '\x94':
        OARLOCK_REQUIRE(!stack_.empty(), kDamaged);
        return Remember(code == '\x94' ? std::ssize(memo_) : Number(code == 'q' ? 1 : 4));
      case 'h':
      case 'j':
        return Recall(Number(code == 'h' ? 1 : 4));
      case 'c':
      case '\x93':
        return PushName(code == 'c');
      case 'R':
        return Call();
      case 'b':
        OARLOCK_REQUIRE(stack_.size() >= 2, kDamaged);
        // The attributes of an OrderedDict are of no interest.
        if (stack_[stack_.size() - 2]->kind != Pickled::kDict)
          return Append(Pickled::kCall, stack_.size() - 1);
        stack_.pop_back();
        return absl::OkStatus();
      default:
        return Invalid("the pickle holds more than data (instruction 0x",
                       absl::Hex(static_cast<uint8_t>(code)), "), and is not read");
    }
  }

  int64_t Number(size_t width) {
    int64_t number = 0;
    const std::string_view bytes = reader_.Take(width).substr(0, sizeof(number));
    std::ranges::copy(bytes, reinterpret_cast<char*>(&number));
    return number;
  }

  std::string_view Line() {
    const std::string_view line = reader_.Take(reader_.rest().find('\n'));
    reader_.Take(1);
    return line;
  }

  // Past the stack if there is none.
  size_t Mark() {
    const size_t mark = marks_.empty() ? stack_.size() + 1 : marks_.back();
    if (!marks_.empty()) marks_.pop_back();
    return mark;
  }

  absl::Status Push(Pickled object) {
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return absl::OkStatus();
  }

  absl::Status PushString(Pickled::Kind kind, size_t width) {
    return Push({.kind = kind, .text = reader_.Take(Number(width))});
  }

  absl::Status Remember(int64_t key) {
    memo_[key] = stack_.back();
    return absl::OkStatus();
  }

  absl::Status Recall(int64_t key) {
    OARLOCK_REQUIRE(memo_.contains(key), kDamaged);
    stack_.push_back(memo_[key]);
    return absl::OkStatus();
  }

  // These two take the stack from `first` on.
  absl::Status Gather(Pickled::Kind kind, size_t first) {
    OARLOCK_REQUIRE(first <= stack_.size(), kDamaged);
    Pickled object{.kind = kind,
                   .items = {stack_.begin() + static_cast<ptrdiff_t>(first), stack_.end()}};
    stack_.resize(first);
    return Push(std::move(object));
  }

  absl::Status Append(Pickled::Kind kind, size_t first) {
    OARLOCK_REQUIRE(first >= 1 && first <= stack_.size() && stack_[first - 1]->kind == kind &&
                        (kind != Pickled::kDict || (stack_.size() - first) % 2 == 0),
                    kDamaged);
    for (size_t i = first; i < stack_.size(); ++i) stack_[first - 1]->items.push_back(stack_[i]);
    stack_.resize(first);
    return absl::OkStatus();
  }

  absl::Status PushName(bool inline_lines) {
    OARLOCK_REQUIRE(inline_lines || stack_.size() >= 2, kDamaged);
    const std::string_view module = inline_lines ? Line() : stack_[stack_.size() - 2]->text;
    const std::string_view name = inline_lines ? Line() : stack_.back()->text;
    if (!inline_lines) stack_.resize(stack_.size() - 2);
    OARLOCK_REQUIRE(!reader_.cut(), kDamaged);
    const std::string whole = absl::StrCat(module.substr(0, 100), ".", name.substr(0, 100));
    OARLOCK_REQUIRE(std::ranges::count(names_, whole) > 0,
                    "the pickle holds more than data: it names ", absl::CHexEscape(whole),
                    ", and is not read");
    return Push({.kind = Pickled::kName, .text = name});
  }

  absl::Status Call() {
    OARLOCK_REQUIRE(stack_.size() >= 2 && stack_[stack_.size() - 2]->kind == Pickled::kName,
                    kDamaged);
    OARLOCK_RETURN_IF_ERROR(Gather(Pickled::kCall, stack_.size() - 2));
    Pickled& call = *stack_.back();
    if (call.items[0]->text != "OrderedDict") return absl::OkStatus();
    OARLOCK_REQUIRE(call.items[1]->items.empty(), "the pickle has an OrderedDict of Python 2");
    call = {Pickled::kDict};
    return absl::OkStatus();
  }

  ByteReader reader_;
  std::span<const std::string_view> names_;
  Pickle objects_ = Pickle(1);
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::map<int64_t, Pickled*> memo_;
};

}  // namespace

absl::StatusOr<Pickle> ReadPickle(std::string_view bytes, std::span<const std::string_view> names) {
  return Unpickler(bytes, names).Run();
}

}  // namespace oarlock
