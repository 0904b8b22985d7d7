// Prepares kernels for the values that a run holds.
#pragma once

#include <span>

#include "kernels/prepare.h"
#include "runtime/cell.h"

namespace oarlock {

// Where the op runs, in a run on `target`.
DeviceContext TargetOf(const Op& op, DeviceContext target);

// These two are for the given operands, by position.
absl::StatusOr<std::vector<Type>> ResultTypesFor(const Op& op,
                                                 std::span<const Cell* const> operands);
absl::StatusOr<PreparedKernel> PrepareFor(const Op& op, std::span<const Cell* const> operands,
                                          std::function<bool(int)> constant, DeviceContext target);

// The weight itself if it is aligned, and otherwise a copy that all who ask share.
Tensor AlignedOnce(const Tensor& weight, WeightCache& cache);

// The LoD of the first operand that has one for as many rows as `result`.
std::shared_ptr<const Lod> InheritedLod(std::span<const Cell* const> operands, Type result);

}  // namespace oarlock
