#pragma once

#include <functional>
#include <string>

#include "cli/command.h"
#include "ir/graph.h"

namespace oarlock {

// -p and --memory-budget, as `run` and `plan` take them.
struct PipelineOptions {
  void Declare(CommandLine& line);

  // What to apply to the graph once its inputs' types are fixed; empty if there is nothing.
  absl::StatusOr<std::function<absl::Status(Graph&)>> Optimizer(const Graph& graph) const;

  std::string pipeline;
  std::string budget;
};

}  // namespace oarlock
