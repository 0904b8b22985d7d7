// Pictures of a program, and the page that `oarlock view` writes. The graph may be a PIR program,
// and is never changed: a pipeline is applied to a copy.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/pipeline.h"
#include "runtime/inputs/inputs.h"
#include "support/status.h"

namespace oarlock {

struct ViewOptions {
  std::string title = "program";
  Pipeline pipeline;  // A picture shows its result. A page runs it twice: as `opt`, and as `plan`.
  // A variable. A picture has only the ops within `radius` edges of it, and a page opens there.
  std::string around;
  int radius = 3;
  std::vector<NamedShape> shapes;  // Of inputs, for the memory plan. Others are assumed.
  bool prove = false;              // A page tells of each rewrite what `opt --prove` would.
  // With data, the ops are coloured by their own error against `reference`, or else against the
  // program before the pipeline.
  std::vector<Batch> batches;
  const Graph* reference = nullptr;
  std::vector<std::string>* notes = nullptr;  // Gets what was assumed, folded or left out.
};

absl::StatusOr<std::string> ViewDot(const Graph& graph, const ViewOptions& options = {});
// These two run Graphviz's `dot`, and say how to get it if it is missing.
absl::StatusOr<std::string> ViewSvg(const Graph& graph, const ViewOptions& options = {});
absl::StatusOr<std::string> ViewHtml(const Graph& graph, const ViewOptions& options = {});

}  // namespace oarlock
