#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// As EvaluateOp, but refuses results of more than a few thousand elements before it makes them.
absl::StatusOr<std::vector<Tensor>> EvaluateIfSmall(const Op& op, std::span<const Tensor> operands);

}  // namespace oarlock
