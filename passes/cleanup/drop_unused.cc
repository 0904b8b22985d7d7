// Removes the variables that no op names, and with them their weights. Inputs stay, and so does
// every persistable that is only being kept for training or for saving after a run.
#include <algorithm>

#include "ir/rewrite/variable_uses.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

absl::Status DropUnused(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  const Graph& graph = context.graph();
  std::vector<bool> used = VariablesWithValues(graph);
  MarkSpelledVariables(graph, used);
  std::vector<bool> folded(used.size());
  for (const Rewrite& rewrite : rewriter.record().rewrites()) {
    for (const Variable* weight : rewrite.weights) folded[weight->id()] = true;
  }
  const bool keep_given = rewriter.goal() == Goal::kTraining || rewriter.goal() == Goal::kRun;
  const auto unused = [&](const Variable& variable) {
    if (used[variable.id()]) return false;
    if (!variable.persistable()) return true;
    // Each block may declare a persistable again.
    return variable.IsState() && !used[variable.block().Find(variable.name())->id()] &&
           (!keep_given || folded[variable.id()]);
  };
  std::vector<bool> doomed(used.size());
  for (const Block* block : graph.blocks()) {
    for (const Variable* variable : block->variables())
      doomed[variable->id()] = unused(*variable) && IsEditable(*block);
  }
  if (std::ranges::count(doomed, true) == 0) return absl::OkStatus();
  Builder& builder = rewriter.Edit();
  builder.RemoveArgumentsIf(graph.top(),
                            [&](const Value& argument) { return doomed[argument.home()->id()]; });
  for (Block* block : graph.blocks())
    builder.RemoveVariablesIf(*block,
                              [&](const Variable& variable) { return doomed[variable.id()]; });
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("drop-unused", "Removes variables and weights that no op names")
      .KeepsGradients()
      .Run(DropUnused);
}

}  // namespace oarlock
