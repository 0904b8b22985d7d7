#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

// Runs one op without regions on the CPU: the Evaluator of ir/infer.h. Only the operands' own
// types count, so it also serves where the graph's are symbolic. Random ops use a fixed seed.
absl::StatusOr<std::vector<Tensor>> EvaluateOp(const Op& op, std::span<const Tensor> operands);
// The same on the reference back end.
absl::StatusOr<std::vector<Tensor>> EvaluateByBody(const Op& op, std::span<const Tensor> operands);

}  // namespace oarlock
