#pragma once

#include "driver/plan.h"
#include "runtime/compile.h"

namespace oarlock {

// Sorts the refusals, the costliest first. Each name in `options` must have a value in the graph.
// `formula` bounds the bytes of the values at any sizes, and may be empty.
PlanReport ReportPlan(Compiled& compiled, std::string_view formula, const Backend& backend,
                      const PlanOptions& options);

}  // namespace oarlock
