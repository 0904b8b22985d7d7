// Stock Paddle as a target of Legalize. Oarlock's own ops are opened, and each primitive becomes
// ops for which Paddle 2.6 has CPU kernels.
#pragma once

#include <memory>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// A copy without the ops that only Oarlock runs, or null if there are none. The error lists those
// that Paddle has no way to say. Users' ops that `kept` names stay, for a custom kernel.
absl::StatusOr<std::unique_ptr<Graph>> ForStockPaddle(const Graph& graph,
                                                      std::span<const std::string> kept = {});

}  // namespace oarlock
