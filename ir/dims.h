// Arithmetic on dimensions that may be unknown.
#pragma once

#include <span>
#include <string>

#include "ir/type.h"
#include "support/status.h"

namespace oarlock {

inline bool IsKnown(Dim dim) { return dim >= 0; }
inline bool MayEqual(Dim a, Dim b) { return a == b || !IsKnown(a) || !IsKnown(b); }
inline bool MustEqual(Dim a, Dim b) {
  return a == b && (IsKnown(a) || (IsSymbol(a) && SymbolId(a) != 0));
}
bool MayEqual(const Dims& a, const Dims& b);
bool MustEqual(const Dims& a, const Dims& b);

// kDynamic if unknown. On overflow the largest number, since kDynamic would pass for any size.
// One symbol times ones is that symbol.
Dim Product(std::span<const Dim> dims);
// Of the axes from `begin` up to `end`.
Dim Product(const Dims& dims, int64_t begin, int64_t end);

// Maps an axis in [-rank, rank) to [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);

// NumPy's rule.
absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b);

std::string ToString(const Dims& dims);  // "[2,?,8]"

}  // namespace oarlock
