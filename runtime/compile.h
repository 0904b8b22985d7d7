// From a graph to a checked plan, for given input types.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/infer.h"
#include "passes/memory/inplace.h"
#include "passes/memory/plan.h"
#include "runtime/prepare.h"

namespace oarlock {

struct CompileOptions {
  // By name. An input that is not here keeps its declared type.
  std::vector<std::pair<std::string, Type>> input_types;
  std::function<absl::Status(Graph&)> optimize;  // May be empty.
  // The plan serves any sizes that the types leave open, and state that grows.
  bool open = false;
  bool fresh_memory = false;
  // Moves the fetch ops to the end, so that no output is written over before the step ends.
  bool fetch_last = false;
  // Keeps the prepared kernels, and fails if one cannot be prepared. Without it such an op is
  // planned with no workspace.
  bool to_run = false;
  // For a GPU the graph is placed, unless it has been. Without a stream the plan lacks the
  // workspace of its libraries.
  DeviceContext target;
  std::function<void(Graph&)> edit_sharing;  // As in RunOptions.
};

struct Compiled {
  std::unique_ptr<Graph> graph;
  KnownValues known;
  std::vector<Refusal> refusals;
  Plan plan;
  bool open = false;  // As in CompileOptions.
  // By op id. None for an op that has to wait for its operands' types.
  std::vector<PreparedKernel> kernels;
};

// Fixes the input types, optimises, makes aliases explicit, decides what is in place, plans, and
// checks the plan.
absl::StatusOr<Compiled> Compile(std::unique_ptr<Graph> graph, const CompileOptions& options);

// Its two halves. What the first gives may be planned many times, for types that it covers.
absl::StatusOr<Compiled> Optimize(std::unique_ptr<Graph> graph, const CompileOptions& options);
absl::StatusOr<Compiled> PlanOptimized(std::unique_ptr<Graph> graph, const CompileOptions& options);

// Strict inference, which upgrades an old program if it has to. The rest is as in InferOptions.
absl::StatusOr<KnownValues> InferToRun(Graph& graph, bool any_step,
                                       std::vector<Constraint>* constraints = nullptr);

// Whether ops of this type run on the CPU: by a kernel, by the executor, or by being rewritten.
bool CanRun(const Schema& schema);

}  // namespace oarlock
