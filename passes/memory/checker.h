#pragma once

#include "ir/op_view.h"
#include "passes/memory/plan.h"

namespace oarlock {

// Proves that running the graph under the plan reads the values that the graph names. It shares no
// liveness or alias code with the analysis and the planner, and ignores the lifetimes that they
// wrote down. A failure is a fault of ours, and names the op and the value.
absl::Status CheckPlan(const Graph& graph, const OpFacts& facts, const Plan& plan);

}  // namespace oarlock
