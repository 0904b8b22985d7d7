// Repairs are the passes that make a program say what it means, where Paddle's own ops would
// compute something else. They run by themselves before any other pass and before a run, so no
// other pass and no kernel has to know those cases, and an export is right in any runtime.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace oarlock {

inline constexpr std::string_view kAttributeRepair = "explicit-attributes";
inline constexpr std::string_view kGradientRepair = "explicit-gradients";

bool NeedsAttributeRepair(const Graph& graph);
bool NeedsGradientRepair(const Graph& graph);

// The text of a pipeline, which is empty if the graph needs no repair.
std::string NeededRepairs(const Graph& graph);

}  // namespace oarlock
