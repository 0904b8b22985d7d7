// What has to move within a block, so that each value is computed before it is read. The ops of the
// rewrite with the number `rewrite` may move freely; of older ones, only those without an effect.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// The ops that `value` depends on and that do not precede `reader` yet, in order.
absl::StatusOr<std::vector<Op*>> OpsToMoveAhead(const Value& value, const Op& reader,
                                                uint32_t rewrite);

struct Reordering {
  std::vector<Op*> ops;  // In order. They go before `before`.
  Op* before = nullptr;
  std::vector<Use*> inner_uses;  // Of the old values, by new ops on the way to the new values.
};

// For giving the readers of the old values the new ones. It fails if that would make a cycle.
absl::StatusOr<Reordering> Reorder(std::span<Value* const> old_values,
                                   std::span<Value* const> new_values, uint32_t rewrite);

}  // namespace oarlock
