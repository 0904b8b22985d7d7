#pragma once

#include "driver/plan.h"
#include "runtime/compile.h"

namespace oarlock {

// Sorts the refusals, the costliest first. Each name in `options` must have a value in the graph.
PlanReport ReportPlan(Compiled& compiled, const Backend& backend, const PlanOptions& options);

}  // namespace oarlock
