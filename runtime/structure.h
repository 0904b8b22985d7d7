// What the planner and the executor take for granted of any op. A file may hold anything, and shape
// rules see only the ops and slots that kernels do.
#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

absl::Status CheckStructure(const Graph& graph);

}  // namespace oarlock
