// Arithmetic on dimensions that may be unknown.
#pragma once

#include <span>
#include <string>

#include "ir/dims/constraints.h"
#include "ir/dims/expr.h"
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
// MayEqual, where an op requires it. It becomes a constraint.
inline bool Equate(Dim a, Dim b) {
  return a == b || Demand({Constraint::kEqual, OfDim(a), OfDim(b)});
}
bool Equate(const Dims& a, const Dims& b);
// The better known of two dimensions that have to be equal.
Dim Merged(Dim a, Dim b);
// Why the two cannot be shown to be equal, or empty if they can.
std::string WhyNotEqual(Dim a, Dim b);

// kDynamic if unknown. On overflow the largest number, since kDynamic would pass for any size.
Dim Product(std::span<const Dim> dims);
// Of the axes from `begin` up to `end`.
Dim Product(const Dims& dims, int64_t begin, int64_t end);

// Maps an axis in [-rank, rank) to [0, rank).
absl::StatusOr<int> NormalizeAxis(int64_t axis, int rank);

// NumPy's rule.
absl::StatusOr<Dims> Broadcast(const Dims& a, const Dims& b);

std::string ToString(const Dims& dims);  // "[2,?,batch]"

}  // namespace oarlock
