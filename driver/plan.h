// How a program is made ready to run, and the report on the memory that it then needs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/load.h"
#include "kernels/backend.h"
#include "runtime/inputs/inputs.h"

namespace oarlock {

// What running and planning share.
struct RunSettings {
  // What to apply to the graph before it is planned; empty if there is nothing.
  absl::StatusOr<std::function<absl::Status(Graph&)>> Optimizer(const Graph& graph) const;
  // Whether that has to see the sizes of the inputs, as fitting a budget in bytes has.
  bool NeedsSizes() const;
  const Backend& backend() const { return *FindBackend(device); }

  std::string pipeline;  // If empty, the back end's.
  std::string budget;    // For the arena, as in "512MiB".
  std::string device{BackendOf({}).name};
  Notes note;  // Hears what passes have to say.
};

struct PlanOptions {
  std::vector<NamedShape> shapes;     // One for each input, from InputShapes.
  std::vector<std::string> why;       // Variables to explain, in place of the summary.
  std::vector<std::string> in_place;  // Variables whose last write must share memory.
  bool formula = false;               // The user gave no sizes, so those that are open get one.
  bool all = false;                   // Otherwise long lists are cut short.
  bool json = false;
  bool buffers = false;  // The JSON also lists each buffer of the arena.
  Notes note;
};

struct PlanReport {
  std::string text;
  absl::Status verdict;  // kAborted if a variable of `in_place` has memory of its own.
};

absl::StatusOr<PlanReport> MakePlan(std::unique_ptr<Graph> graph, const RunSettings& settings,
                                    const PlanOptions& options);

}  // namespace oarlock
