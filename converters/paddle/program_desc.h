// ProgramDesc to and from the graph. Exporting what was imported gives an equal message.
#pragma once

#include <memory>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

namespace proto {
class ProgramDesc;
}

// The graph has no weights yet, and its outputs are the default ones of SetOutputs. After giving it
// weights, call InferTypes again: their types win over the declared ones.
absl::StatusOr<std::unique_ptr<Graph>> ImportProgramDesc(const proto::ProgramDesc& program);

// In-place decisions are dropped. `program` must be empty.
absl::Status ExportProgramDesc(const Graph& graph, proto::ProgramDesc& program);

}  // namespace oarlock
