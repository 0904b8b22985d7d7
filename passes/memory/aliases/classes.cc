#include "passes/memory/aliases/classes.h"

#include <algorithm>

#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/IntEqClasses.h"

namespace oarlock {
namespace {

// Follows the ops in order, for the facts that depend on it.
class Survey {
 public:
  explicit Survey(AliasClasses& result) : result_(result), facts_(result.classes.size()) {}

  void Run(const Graph& graph) {
    for (const Value* argument : graph.top().arguments()) NoteType(*argument);
    Walk(graph.top(), [&](const Op& op) { Visit(op); });
    for (size_t i = 0; i < facts_.size(); ++i) {
      AliasClass& group = result_.classes[i];
      const Facts& facts = facts_[i];
      const bool two_persistables =
          std::ranges::count_if(group.variables, &Variable::persistable) > 1;
      // coalesce_tensor lays its members out afresh, so only a write before it can tell.
      if (two_persistables)
        group.outlasts_step = group.coalesces ? facts.after_state_write : facts.last_op;
      if (facts.kept_local_root && facts.roots > 1) group.outlasts_iteration = facts.last_op;
    }
  }

 private:
  struct Facts {
    Type type;
    const Op* last_op = nullptr;
    bool state_written = false;
    const Op* after_state_write = nullptr;
    // A root has memory of its own before any alias op gives it another's.
    int roots = 0;
    bool kept_local_root = false;
  };

  void NoteType(const Value& value) {
    const int index = result_.Of(value.home());
    if (index < 0 || !value.type()) return;
    Facts& facts = facts_[index];
    if (!facts.type) facts.type = value.type();
    result_.classes[index].uniform &=
        value.type() == facts.type && value.type().ranked() && value.type().dense();
  }

  void NoteMention(const Value& value, const Op& op, bool as_alias) {
    if (!mentioned_.insert(value.home()).second) return;
    const bool local = IsLocal(*value.home(), op.block()) && op.block().owner();
    Facts& facts = facts_[result_.Of(value.home())];
    facts.roots += !as_alias || !local;
    facts.kept_local_root |= !as_alias && local && KeepsItsScope(op.block());
  }

  void Visit(const Op& op) {
    const bool alias = op.HidesAlias();
    for (const auto& [source, target] : AliasEdges(op)) {
      const int index = result_.Of(target->home());
      AliasClass& group = result_.classes[index];
      if (!group.first_op) group.first_op = &op;
      group.coalesces |= op.Is("coalesce_tensor");
      group.rebinds_outer |= op.block().owner() && !IsLocal(*target->home(), op.block());
      facts_[index].last_op = &op;
      if (facts_[index].state_written) facts_[index].after_state_write = &op;
      NoteMention(*source, op, false);
      NoteMention(*target, op, true);
    }
    for (const Value& result : op.results()) {
      const int index = result_.Of(result.home());
      if (index < 0 || !op.Writes(result) || op.Is(kUndef)) continue;
      NoteType(result);
      if (alias) continue;
      NoteMention(result, op, false);
      facts_[index].state_written |= result.home()->persistable();
    }
  }

  AliasClasses& result_;
  std::vector<Facts> facts_;
  llvm::DenseSet<const Variable*> mentioned_;
};

}  // namespace

std::vector<AliasEdge> AliasEdges(const Op& op) {
  std::vector<AliasEdge> edges;
  if (!op.HidesAlias()) return edges;
  const bool coalesce = op.Is("coalesce_tensor");
  const std::span<Value> targets = op.Outputs(coalesce ? "Output" : "Out");
  for (size_t i = 0; i < targets.size(); ++i) {
    const Value* source = coalesce ? op.Output("FusedOutput") : op.Input("X", i);
    if (source && targets[i].home()) edges.push_back({source, &targets[i]});
  }
  return edges;
}

AliasClasses::AliasClasses(const Graph& graph) {
  llvm::IntEqClasses sets;
  std::vector<Variable*> variables;
  const auto number = [&](const Value& value) {
    const auto [entry, added] = index.try_emplace(value.home(), variables.size());
    if (added) variables.push_back(value.home());
    sets.grow(variables.size());
    return entry->second;
  };
  Walk(graph.top(), [&](const Op& op) {
    for (const auto& [source, target] : AliasEdges(op)) {
      const int first = number(*source);
      sets.join(first, number(*target));
    }
  });
  sets.compress();
  classes.resize(sets.getNumClasses());
  for (size_t i = 0; i < variables.size(); ++i) {
    index[variables[i]] = static_cast<int>(sets[i]);
    classes[sets[i]].variables.push_back(variables[i]);
  }
  Survey(*this).Run(graph);
}

bool IsLocal(const Variable& variable, const Block& block) {
  return &variable.block() == &block && !variable.persistable();
}

bool KeepsItsScope(const Block& block) {
  return block.owner() && HasTrait(*block.owner(), Trait::kLoop) &&
         block.owner()->attrs().Bool("is_test");
}

}  // namespace oarlock
