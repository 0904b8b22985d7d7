#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock::check {

// Compares the implementation of each user's op with its body, on the operands that the op may get
// in this program. Returns how many it has compared, or kAborted if one differs.
absl::StatusOr<int64_t> CompareImplementations(const Graph& graph, uint64_t seed);

}  // namespace oarlock::check
