#include "ir/dims.h"

#include <algorithm>

namespace oarlock {

bool MayEqual(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return MayEqual(x, y); });
}

bool MustEqual(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return MustEqual(x, y); });
}

bool Equate(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return Equate(x, y); });
}

Dim Merged(Dim a, Dim b) {
  const auto worth = [](Dim dim) {
    return IsKnown(dim) + FollowsFromNames(OfDim(dim)) + !OfDim(dim).is_unknown();
  };
  return a == b || worth(a) >= worth(b) ? a : b;
}

std::string WhyNotEqual(Dim a, Dim b) {
  const DimExpr x = OfDim(a);
  const DimExpr y = OfDim(b);
  if (x == y) return "";
  if ((x - y).is_number()) return absl::StrCat(x, " is not ", y);
  if (FollowsFromNames(x - y)) return absl::StrCat("nothing requires that ", x, " == ", y);
  return absl::StrCat("it is not known whether ", x, " == ", y, ", since ",
                      FollowsFromNames(x) ? y : x, " does not follow from the inputs' dimensions");
}

Dim Product(std::span<const Dim> dims) {
  DimExpr product = 1;
  for (Dim dim : dims) product = product * OfDim(dim);
  return product.dim();
}

Dim Product(const Dims& dims, int64_t begin, int64_t end) {
  OARLOCK_CHECK(0 <= begin && begin <= end && end <= std::ssize(dims));
  return Product(std::span(dims).subspan(begin, end - begin));
}

absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank) {
  OARLOCK_REQUIRE(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b) {
  Dims result(std::max(a.size(), b.size()));
  for (size_t i = 1; i <= result.size(); ++i) {
    const Dim x = i <= a.size() ? a[a.size() - i] : 1;
    const Dim y = i <= b.size() ? b[b.size() - i] : 1;
    OARLOCK_REQUIRE(x == y || Demand({Constraint::kBroadcasts, OfDim(x), OfDim(y)}), "shapes ",
                    ToString(a), " and ", ToString(b), " do not broadcast");
    result[result.size() - i] = Broadcast(OfDim(x), OfDim(y)).dim();
  }
  return result;
}

std::string ToString(const Dims& dims) {
  std::string text = "[";
  for (Dim dim : dims) {
    absl::StrAppend(&text, text.size() > 1 ? "," : "", OfElement(dim));
  }
  return text + "]";
}

}  // namespace oarlock
