// Runs whole programs, in order to compare them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "passes/pipeline.h"
#include "runtime/session.h"
#include "verify/deviation.h"

namespace oarlock {

// The given inputs that the program takes, and seeded random ones for the rest.
absl::StatusOr<std::vector<NamedTensor>> CompleteInputs(const Graph& graph,
                                                        std::span<const NamedTensor> given,
                                                        uint64_t seed);

// `run` applies its pipeline to known shapes, and the passes of the goal kRun count on that.
bool WantsFixedShapes(const Pipeline& pipeline);
absl::Status FixShapes(Graph& graph, std::span<const NamedTensor> inputs);

// Whether one of its passes is meant to change what the program computes.
bool ChangesMeaning(const Pipeline& pipeline);

// All that a run leaves.
struct Outcome {
  std::vector<NamedTensor> outputs;  // Of the last step.
  std::vector<NamedTensor> state;    // The persistables that the program writes.
};

// On one thread. A program without its kernels gives kUnimplemented.
absl::StatusOr<Outcome> RunSteps(std::unique_ptr<Graph> graph, std::span<const NamedTensor> inputs,
                                 int64_t steps, RunOptions options);

// The worst deviation, and of an output rather than of state. A persistable that only one side
// writes has its weight in `graph` on the other.
Deviation CompareOutcomes(const Outcome& want, const Outcome& got, const Graph& graph,
                          std::optional<Tolerance> tolerance = {});
using TensorComparison =
    llvm::function_ref<Deviation(std::string_view name, const Tensor& want, const Tensor& got)>;
Deviation CompareOutcomesBy(const Outcome& want, const Outcome& got, const Graph& graph,
                            TensorComparison deviate);

// False if there is none of that name.
Tensor FindTensor(std::span<const NamedTensor> tensors, std::string_view name);

}  // namespace oarlock
