#include "ir/dims.h"

#include <algorithm>

namespace oarlock {

bool MayEqual(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return MayEqual(x, y); });
}

bool MustEqual(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return MustEqual(x, y); });
}

Dim Product(std::span<const Dim> dims) {
  if (std::ranges::find(dims, 0) != dims.end()) return 0;
  Dim product = 1;
  for (Dim dim : dims) {
    if (dim == 1) continue;
    if (product == 1) {
      product = IsKnown(dim) || IsSymbol(dim) ? dim : kDynamic;
    } else if (!IsKnown(product) || !IsKnown(dim)) {
      return kDynamic;
    } else if (__builtin_mul_overflow(product, dim, &product)) {
      product = INT64_MAX;
    }
  }
  return product;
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
    Dim& dim = result[result.size() - i];
    if (x == 1 || y == 1) {
      dim = x == 1 ? y : x;
    } else {
      OARLOCK_REQUIRE(MayEqual(x, y), "shapes ", ToString(a), " and ", ToString(b),
                      " do not broadcast");
      // Either of two unknown dimensions may turn out to be 1.
      dim = IsKnown(x) || x == y ? x : IsKnown(y) ? y : kDynamic;
    }
  }
  return result;
}

std::string ToString(const Dims& dims) {
  std::string text = "[";
  for (Dim dim : dims) {
    absl::StrAppend(&text, text.size() > 1 ? "," : "", IsSymbol(dim) ? "?" : absl::StrCat(dim));
  }
  return text + "]";
}

}  // namespace oarlock
