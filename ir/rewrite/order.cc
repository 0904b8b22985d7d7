#include "ir/rewrite/order.h"

#include <algorithm>

#include "ir/program.h"
#include "llvm/ADT/SetVector.h"

namespace oarlock {
namespace {

using Ops = llvm::SetVector<Op*>;

// Adds the ops that `value` depends on, as far back as `first`.
void AddAncestors(const Value& value, const Op& first, Ops& ops) {
  const auto add = [&](const Value* source) {
    if (source && source->op() && !source->op()->IsBefore(first)) ops.insert(source->op());
  };
  size_t next = ops.size();
  for (add(&value); next < ops.size(); ++next) {
    for (const Use& use : ops[next]->operands()) add(use.get());
  }
}

absl::StatusOr<std::vector<Op*>> Movable(const Ops& ancestors, const Op& before, uint32_t rewrite) {
  std::vector<Op*> ops;
  for (Op* op : ancestors) {
    if (op->IsBefore(before)) continue;
    OARLOCK_REQUIRE(op->IsPure() || op->origin() == rewrite, Describe(*op),
                    " has an effect, and would have to move ahead of ", Describe(before));
    ops.push_back(op);
  }
  std::ranges::sort(ops, [](const Op* a, const Op* b) { return a->IsBefore(*b); });
  return ops;
}

}  // namespace

absl::StatusOr<std::vector<Op*>> OpsToMoveAhead(const Value& value, const Op& reader,
                                                uint32_t rewrite) {
  Ops ancestors;
  AddAncestors(value, reader, ancestors);
  OARLOCK_REQUIRE(!ancestors.contains(const_cast<Op*>(&reader)),
                  "that would make a cycle: ", value.name(), " is computed from ",
                  Describe(reader));
  return Movable(ancestors, reader, rewrite);
}

absl::StatusOr<Reordering> Reorder(std::span<Value* const> old_values,
                                   std::span<Value* const> new_values, uint32_t rewrite) {
  std::vector<Use*> uses;
  for (const Value* value : old_values) {
    for (Use& use : value->uses()) uses.push_back(&use);
  }
  Reordering order;
  if (uses.empty()) return order;
  std::ranges::sort(uses, [](const Use* a, const Use* b) { return a->user().IsBefore(b->user()); });
  Ops ancestors;
  for (const Value* value : new_values) AddAncestors(*value, uses[0]->user(), ancestors);
  for (Use* use : uses) {
    Op& reader = use->user();
    if (!ancestors.contains(&reader)) {
      if (!order.before) order.before = &reader;
      continue;
    }
    OARLOCK_REQUIRE(reader.origin() == rewrite, "that would make a cycle: ", Describe(reader),
                    " reads ", use->get()->name(),
                    ", and its replacement is computed from that op");
    order.inner_uses.push_back(use);
  }
  if (order.before) {
    OARLOCK_ASSIGN_OR_RETURN(order.ops, Movable(ancestors, *order.before, rewrite));
  }
  return order;
}

}  // namespace oarlock
