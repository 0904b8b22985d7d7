// Seeded, valid programs. Between them the two kinds have every op that runs on the CPU.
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

// With kPortable, stock Paddle gives the program a defined result. kAll adds the gradients of
// regions, and the rarer ops of control flow.
enum class Ops : uint8_t { kPortable, kAll };

// A program that overwrites names, aliases them, loops and branches. Its arithmetic is on small
// multiples of powers of two, so that rewrites which are right change next to nothing, and no
// condition depends on it.
absl::StatusOr<GeneratedProgram> GenerateProgram(uint64_t seed, Ops ops = Ops::kPortable);

// A network: one block of any ops that have kernels, often with their gradients and updates. Its
// inputs may have open dimensions, outliers, NaN and large offsets. Its other variables are
// declared with the sizes that they have for these inputs, which no pass may take for a fact.
absl::StatusOr<GeneratedProgram> GenerateNetwork(uint64_t seed);

}  // namespace oarlock
