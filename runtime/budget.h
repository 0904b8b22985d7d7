#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "kernels/kernel.h"

namespace oarlock {

// Recomputes values until the arena that Compile plans, workspace included, is within `bytes`; or
// fails with the least that it reached. The graph's inputs must have their final types.
absl::Status FitMemoryBudget(Graph& graph, int64_t bytes, Device device = {});

// What a training step gets without a budget: the recomputation that costs next to no time.
void SaveMemoryCheaply(Graph& graph);

}  // namespace oarlock
