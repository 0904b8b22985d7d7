// Arithmetic on SelectedRows.
#pragma once

#include "kernels/elementwise/chain.h"

namespace oarlock::elementwise {

inline bool IsSparse(Type type) { return type.kind() == TypeKind::kSelectedRows; }

// Adds the rows of `sparse`, times the one element of `factor` if there is one, to the rows of
// `target` that they stand for. All three have one element type.
absl::StatusOr<Kernel> AddRows(const Operand& sparse, const Place& target,
                               const Place& factor = {});

// Adds up the rows that have the same id.
absl::StatusOr<Kernel> SumOfRows(const std::vector<Operand>& terms, const Result& out);

}  // namespace oarlock::elementwise
