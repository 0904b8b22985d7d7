// What waits for the end of a pass, since it takes a walk over the whole graph.
#include <algorithm>

#include "ir/names.h"
#include "ir/rewrite/state.h"
#include "ir/rewrite/variable_uses.h"
#include "ir/schema.h"

namespace oarlock {

void Rewriter::RemoveOrphans() {
  State& state = *state_;
  std::vector<bool> used = VariablesWithValues(graph());
  std::vector<bool> orphan(used.size());
  for (const Variable* variable : state.maybe_orphans) {
    if (variable) orphan[variable->id()] = !used[variable->id()] && !variable->persistable();
  }
  const auto heir_of = [&](const Variable* variable) {
    for (size_t step = 0; variable && orphan[variable->id()] && step <= state.successors.size();
         ++step)
      variable = state.successors.lookup(variable);
    return variable;
  };
  const Symbol role_var = "op_role_var";
  for (const Block* block : graph().blocks()) {
    for (Op& op : block->ops()) {
      const auto attr = std::ranges::find(op.stored_attrs(), role_var, &Attr::name);
      if (attr == op.stored_attrs().end() || attr->value.strings.empty()) continue;
      AttrValue names = attr->value;
      for (std::string& name : names.strings) {
        if (const Variable* heir = heir_of(block->Find(name))) name = heir->name();
      }
      if (names == attr->value) continue;
      AttrList attrs = op.stored_attrs();
      attrs[attr - op.stored_attrs().begin()].value = std::move(names);
      builder_.SetAttrs(op, attrs);
    }
  }
  MarkSpelledVariables(graph(), used);
  for (Block* block : graph().blocks()) {
    builder_.RemoveVariablesIf(*block, [&](const Variable& v) {
      // Whoever compares a training program's flags before and after should find them all.
      const bool flagged = goal() == Goal::kTraining && v.stop_gradient() &&
                           v.declaration().source == Declaration::kFile;
      return orphan[v.id()] && !used[v.id()] && !flagged;
    });
  }
}

void Rewriter::Finish() {
  State& state = *state_;
  if (state.open) Commit();
  builder_.DropErasedBlocks();
  // Paddle's kernels may go wrong if a result has an operand's name, but they never see a
  // primitive.
  for (const Op* op : llvm::to_vector(state.maybe_overwriting)) {
    if (HasTrait(*op, Trait::kPrimitive)) state.maybe_overwriting.erase(op);
  }
  const auto overwrites = [&](const Op* op) { return !op->erased() && OverwritesOperand(*op); };
  if (llvm::any_of(state.maybe_overwriting, overwrites))
    PutNamesInOrder(graph(), [&](const Op& op) { return !state.maybe_overwriting.contains(&op); });
  if (!state.maybe_orphans.empty()) RemoveOrphans();
  std::erase_if(record_->remarks_, [&](const auto& entry) {
    return entry.second.pass == options_.pass && entry.second.root->erased();
  });
  state = State();
  state.first_variable = graph().variable_id_bound();
}

}  // namespace oarlock
