// Runs one op on host tensors, without a plan.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernel.h"

namespace oarlock {

// For an op without regions. Operands and results are by position, as for an Evaluator
// (ir/infer.h). Only the operands' own types count, so it also serves where the graph's are open.
absl::StatusOr<std::vector<Tensor>> EvaluateOn(Device device, const Op& op,
                                               std::span<const Tensor> operands,
                                               llvm::function_ref<uint64_t()> next_seed);

}  // namespace oarlock
