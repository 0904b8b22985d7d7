#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// Checks the structure that every graph has: definitions before uses and in the same block, whole
// use-lists, a yield at each block's end, regions that agree with their ops, homes that are
// declared, and names kept where they are bound. It does not ask that the program can run.
absl::Status Verify(const Graph& graph);

}  // namespace oarlock
