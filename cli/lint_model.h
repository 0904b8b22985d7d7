#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// Prints each hidden alias with the writes that travel through it. kAborted if there is one.
absl::Status LintModel(const Graph& graph, bool json);

}  // namespace oarlock
