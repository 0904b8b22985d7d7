#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// Demands that each op finds its operands, and leaves its results, on the side where it runs, so
// that nothing crosses but by a transfer. It shares no code with the pass that decided.
absl::Status CheckDevices(const Graph& graph);

}  // namespace oarlock
