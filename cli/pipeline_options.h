#pragma once

#include <functional>
#include <string>

#include "cli/command.h"
#include "ir/graph.h"
#include "kernels/backend.h"

namespace oarlock {

// -p, --memory-budget and --device, as `run` and `plan` take them.
struct PipelineOptions {
  void Declare(CommandLine& line);

  // What to apply to the graph once its inputs' types are fixed; empty if there is nothing.
  absl::StatusOr<std::function<absl::Status(Graph&)>> Optimizer(const Graph& graph) const;

  const Backend& backend() const { return *FindBackend(device); }
  Device target() const { return backend().device; }

  std::string pipeline;
  std::string budget;
  std::string device{BackendOf({}).name};
};

}  // namespace oarlock
