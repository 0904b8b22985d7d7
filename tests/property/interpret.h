// Computes a network op by op, with no pass, no plan and no inferred type.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

using OpRunner =
    llvm::function_ref<absl::StatusOr<std::vector<Tensor>>(const Op&, std::span<const Tensor>)>;

// A tensor for each value, by id. It is false for the results of an op that fails, and for all that
// follows from them.
std::vector<Tensor> Interpret(const Graph& graph, std::span<const NamedTensor> inputs,
                              OpRunner run);

}  // namespace oarlock
