// Computes bodies primitive by primitive, each in the types that the program has. The reference
// computes a whole op in f64, and so hides the rounding and the overflows inside it.
#pragma once

#include <span>
#include <vector>

#include "ir/body.h"

namespace oarlock {

// An Evaluator. It uses the reference's kernels of the primitives, and none that is tuned.
absl::StatusOr<std::vector<Tensor>> EvaluateAsWritten(const Op& op,
                                                      std::span<const Tensor> operands);

// The results of an expansion, with `evaluate` for each of its ops. Both are by position.
absl::StatusOr<std::vector<Tensor>> EvaluateExpansion(const Expansion& body,
                                                      std::span<const Tensor> operands,
                                                      const Evaluator& evaluate);

}  // namespace oarlock
