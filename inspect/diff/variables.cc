#include "inspect/diff/variables.h"

#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "inspect/diff/attributes.h"
#include "ir/text/literals.h"
#include "ir/text/syntax.h"
#include "support/text.h"

namespace oarlock::diff {
namespace {

std::string Word(Flag flag) {
  return flag == Flag::kAbsent ? "absent" : flag == Flag::kTrue ? "true" : "false";
}

std::string Coordinates(const Tensor& tensor, int64_t index) {
  Dims at = tensor.dims();
  for (size_t axis = at.size(); axis-- > 0;) {
    at[axis] = index % tensor.dims()[axis];
    index /= tensor.dims()[axis];
  }
  return absl::StrCat("[", absl::StrJoin(at, ","), "]");
}

std::string Element(const Tensor& tensor, int64_t index) {
  const size_t size = SizeOf(tensor.dtype());
  const std::byte* bytes = tensor.data() + index * size;
  const Tensor one(tensor.dtype(), {}, {tensor.shared_data(), bytes});
  std::string text;
  if (one.ToDoubles().empty() || IsComplex(one.dtype())) {
    for (const std::byte byte : std::span(bytes, size))
      absl::StrAppendFormat(&text, "%02x", static_cast<int>(byte));
    return absl::StrCat("bytes ", text);
  }
  text::AppendElements(text, one);
  return text.substr(1, text.size() - 2);
}

// Of two tensors of one type whose bytes differ. It shows the element that moved furthest.
Difference::Change CompareElements(const Tensor& a, const Tensor& b) {
  const size_t size = SizeOf(a.dtype());
  int64_t count = 0;
  int64_t worst = 0;
  double largest = -1;
  for (int64_t i = 0; i < a.size(); ++i) {
    if (std::memcmp(a.data() + i * size, b.data() + i * size, size) == 0) continue;
    ++count;
    double x = 0;
    double y = 0;
    ConvertElements(a.dtype(), a.data() + i * size, DType::kF64, &x, 1);
    ConvertElements(b.dtype(), b.data() + i * size, DType::kF64, &y, 1);
    const double distance = std::isnan(x - y) ? INFINITY : std::abs(x - y);
    if (distance > largest) std::tie(largest, worst) = std::pair(distance, i);
  }
  return {"weight", Coordinates(a, worst), Element(a, worst), Element(b, worst),
          absl::StrCat(count, " of ", Count(a.size(), "element"),
                       count == 1 ? " differs" : " differ, this one most")};
}

std::string Offsets(const Tensor& tensor) {
  std::string text;
  for (const std::vector<int64_t>& level : tensor.lod)
    absl::StrAppend(&text, "[", absl::StrJoin(level, ","), "]");
  if (tensor.rows)
    absl::StrAppend(&text, "rows ", absl::StrJoin(tensor.rows->ids, ","), " of ",
                    tensor.rows->height);
  return text.empty() ? "none" : text;
}

}  // namespace

void CompareDeclarations(const Variable& a, const Variable& b,
                         std::vector<Difference::Change>& changes) {
  for (const auto& [word, member] : text::kFlagWords) {
    const Flag x = a.flags().*member;
    const Flag y = b.flags().*member;
    // Paddle cannot tell these two absent from false.
    const bool plain = member == &Flags::persistable || member == &Flags::need_check_feed;
    if (plain ? (x == Flag::kTrue) != (y == Flag::kTrue) : x != y)
      changes.push_back({"flag", std::string(word), Word(x), Word(y)});
  }
  const auto levels = [](const Variable& v) { return std::max<int>(v.declaration().lod_level, 0); };
  if (levels(a) != levels(b))
    changes.push_back({"type", "lod_level", absl::StrCat(levels(a)), absl::StrCat(levels(b))});
  CompareAttrs(a, b, changes);
  if (a.details().extra != b.details().extra)
    changes.push_back({"attribute", "extra", a.details().extra, b.details().extra});
}

void CompareWeights(const Tensor& a, const Tensor& b, std::vector<Difference::Change>& changes) {
  if (a.dtype() != b.dtype() || a.dims() != b.dims()) {
    changes.push_back({"weight", "", a ? a.TypeName() : "absent", b ? b.TypeName() : "absent"});
    return;
  }
  if (a.byte_size() > 0 && a.data() != b.data() &&
      std::memcmp(a.data(), b.data(), a.byte_size()) != 0)
    changes.push_back(CompareElements(a, b));
  if (Offsets(a) != Offsets(b)) changes.push_back({"weight", "offsets", Offsets(a), Offsets(b)});
}

Difference::Side DescribeVariable(const Variable& variable) {
  std::string text = absl::StrCat(Spell(variable.name()), " : ", variable.type());
  for (const auto& [word, member] : text::kFlagWords) {
    if (variable.flags().*member == Flag::kTrue) absl::StrAppend(&text, " ", word);
  }
  return {std::string(variable.name()), variable.block().index(), -1, std::move(text)};
}

std::string Spell(std::string_view name) {
  std::string text = "%";
  text::AppendWord(text, name);
  return text;
}

}  // namespace oarlock::diff
