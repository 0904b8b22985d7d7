// Copies a tensor through a table of source positions for each axis, as in padding, rolling and
// nearest-neighbour resizing.
#pragma once

#include <vector>

#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {

// For each position along an axis of the result, that in the operand, or kPadding.
using AxisTable = std::vector<int32_t>;
inline constexpr int32_t kPadding = -1;

// There is a table for each of `dims`; an empty one leaves its axis as it is. `dims` are those of
// the operand, or any with as many elements.
absl::StatusOr<Kernel> Remapping(const Operand& x, const Result& out, const Dims& dims,
                                 const std::vector<AxisTable>& tables, double padding = 0);
absl::StatusOr<Kernel> RemappingGradient(const Operand& out_grad, const Result& x_grad,
                                         const Dims& dims, const std::vector<AxisTable>& tables);

// Tables hold 32 bits.
absl::Status RequireShortAxis(Dim length);

}  // namespace oarlock::tensor_ops
