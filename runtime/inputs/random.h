// Seeded values for a program that comes without them. Each tensor depends on the seed, its name
// and how it is used, so a program and its rewrite get the same inputs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "runtime/inputs/inputs.h"

namespace oarlock {

// One for each of ProgramInputs, with shapes from InputShapes. Floats have mean 0 and variance 1.
// Integers are rows of the table that they index, and otherwise 0 or 1. Sequences span all rows.
absl::StatusOr<std::vector<NamedTensor>> RandomInputs(const Graph& graph,
                                                      std::span<const NamedShape> shapes,
                                                      uint64_t seed);

// Gives each persistable tensor that has no weight one that keeps a network's values in range:
// matrices scaled by their fan-in, positive scales and variances, optimizer moments of zero.
absl::Status AddRandomWeights(Graph& graph, uint64_t seed);

}  // namespace oarlock
