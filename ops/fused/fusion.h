// A fusion runs the ops of its region as one kernel. The region has an argument for each operand,
// and yields the one result; its other values get no memory in the plan:
//
//   %a = fusion([%x, %y]) ^1 bound(%x_1 : f32[4], %y_1 : f32[4]) {
//     %sum = elementwise_add(%x_1, %y_1)
//     %a_1 = relu(%sum)
//     yield %a_1
//   }
#pragma once

#include <span>

#include "ir/op_spec.h"

namespace oarlock {

// Adds a region with copies of these ops, in this order, and describes the fusion that is to own
// it. Its result is the first that the last op writes.
OpSpec FusionOf(std::span<Op* const> ops);

// Adds a copy of a fusion's region, for a second op in `outer` to own.
Block& CopyFusedBlock(const Block& region, Block& outer);

// The operands that count for an op in a fusion, in its schema's order.
llvm::SmallVector<Value*, 4> FusedOperands(const Op& op);

}  // namespace oarlock
