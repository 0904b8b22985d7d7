#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// Refuses a backward part that is not the gradient of the loops and branches before it. Paddle
// writes such programs when one name holds several values, since it pairs a gradient with a name.
// Apply the repairs first: they mend what can be.
absl::Status CheckGradientRegions(const Graph& graph);

bool HasGradientRegions(const Graph& graph);

}  // namespace oarlock
