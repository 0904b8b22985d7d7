#pragma once

#include <functional>

#include "passes/memory/plan.h"
#include "support/status.h"

namespace oarlock {

struct PlanOptions {
  // The scratch memory of an op's kernel. May be empty.
  std::function<absl::StatusOr<int64_t>(const Op&)> workspace_bytes;
  // If false, no two buffers share an address.
  bool reuse = true;
};

// Turns the values of a graph, and the decisions on its ops, into buffers and offsets in one arena.
absl::StatusOr<Plan> MakePlan(const Graph& graph, const PlanOptions& options = {});

}  // namespace oarlock
