// Seeded, valid programs that overwrite names, alias them, loop and branch.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"
#include "support/tensor.h"

namespace oarlock {

struct GeneratedProgram {
  std::unique_ptr<Graph> graph;  // With its weights, and with feed and fetch ops.
  std::vector<NamedTensor> inputs;
  int steps = 1;
};

// Stock Paddle gives the program a defined result. Its arithmetic is on small multiples of powers
// of two, so that rewrites which are right change next to nothing, and no condition depends on it.
absl::StatusOr<GeneratedProgram> GenerateProgram(uint64_t seed);

}  // namespace oarlock
