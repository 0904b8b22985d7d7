#include "passes/edit/updates.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/rewrite/complete.h"
#include "ir/rewrite/variable_uses.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "passes/edit/cut.h"

namespace oarlock {
namespace {

// The variable whose whole gradient this is, or null.
Variable* GradientOf(const Value& value) {
  std::string_view name = value.name();
  return absl::ConsumeSuffix(&name, kGradientMark) ? value.block().Find(name) : nullptr;
}

// Readers of each result get the operand that it updates.
absl::Status EraseOptimizer(Rewriter& rewriter, Op& op, const Parameters& frozen,
                            const Value& weight) {
  const auto is_frozen = [&](const Use& use) {
    return use.get() && frozen.contains(use.get()->home());
  };
  const std::span<Use> parameters = InputsFor(op, SlotRole::kParameter);
  OARLOCK_REQUIRE(!parameters.empty() && op.IsPure(), weight.name(), " is written by ",
                  Describe(op), ", which is no optimizer op that can be dropped");
  OARLOCK_REQUIRE(std::ranges::all_of(parameters, is_frozen), Describe(op), " updates ",
                  weight.name(), " together with parameters that are not frozen");
  for (Value& result : op.results()) {
    if (!result.HasUses()) continue;
    const auto before = std::ranges::find_if(op.operands(), [&](const Use& use) {
      return use.get() && use.get()->home() == result.home();
    });
    OARLOCK_REQUIRE(before != op.operands().end(), Describe(op), " updates ", weight.name(),
                    ", but its result ", result.name(), " is needed");
    rewriter.Edit().ReplaceAllUses(result, *before->get());
  }
  rewriter.Erase(op);
  return absl::OkStatus();
}

absl::Status EraseOptimizers(Rewriter& rewriter, const Parameters& frozen) {
  Block& top = rewriter.graph().top();
  for (Op& op : llvm::make_early_inc_range(top.ops())) {
    const auto weight = std::ranges::find_if(op.results(), [&](const Value& result) {
      return op.Writes(result) && frozen.contains(result.home());
    });
    // A forward op may keep statistics in a parameter, as batch_norm does; that is no training.
    if (weight == op.results().end() || (ControlRegions(op).empty() && !IsTrainingOp(op))) continue;
    OARLOCK_RETURN_IF_ERROR(EraseOptimizer(rewriter, op, frozen, *weight));
  }
  std::vector<Value*> outputs;
  for (const Use& use : top.yield().Inputs(kOutputsSlot)) {
    if (!frozen.contains(GradientOf(*use.get()))) outputs.push_back(use.get());
  }
  YieldState(rewriter, outputs);
  return absl::OkStatus();
}

// What still reads a frozen gradient serves other parameters, as in clipping by the global norm:
//   sum(squared_l2_norm(frozen@GRAD), squared_l2_norm(other@GRAD))  ->
//   sum(squared_l2_norm(other@GRAD))
absl::Status DropTermsOfSums(Rewriter& rewriter, const Parameters& frozen,
                             const Parameters& updated) {
  llvm::DenseMap<const Value*, const Variable*> of_frozen;
  llvm::DenseSet<const Value*> of_others;
  for (Op& original : llvm::make_early_inc_range(rewriter.graph().top().ops())) {
    Op* op = &original;
    const Variable* source = nullptr;
    bool reads_others = false;
    for (const Use& use : op->operands()) {
      if (const Variable* weight = of_frozen.lookup(use.get())) source = weight;
      reads_others |= of_others.contains(use.get());
    }
    if (source && reads_others && op->Is("sum")) {
      std::vector<Value*> terms;
      for (const Use& use : op->Inputs("X")) {
        if (!of_frozen.contains(use.get())) terms.push_back(use.get());
      }
      // The sum is meant to change, so this is no rewrite for --check to compare.
      Builder& builder = rewriter.Edit();
      op = &builder.Insert(original.block(), &original, OpSpec(original).In("X", terms));
      builder.ReplaceAllUses(original.results()[0], op->results()[0]);
      rewriter.Erase(original);
      source = nullptr;
    }
    OARLOCK_REQUIRE(!source || (!reads_others && op->IsPure()), "the gradient of ", source->name(),
                    " is needed by ", Describe(*op));
    for (const Value& result : op->results()) {
      Variable* weight = GradientOf(result);
      if (source || frozen.contains(weight)) {
        of_frozen[&result] = source ? source : weight;
      } else if (reads_others || updated.contains(weight)) {
        of_others.insert(&result);
      }
    }
  }
  return absl::OkStatus();
}

// Gradient ops skip the results that they are not given.
void DropUnreadGradients(Rewriter& rewriter) {
  for (Op& op : llvm::make_early_inc_range(rewriter.graph().top().ops())) {
    if (RoleOf(op) != Role::kGradient || !op.schema() || !op.regions().empty()) continue;
    const auto unread = [&](std::string_view slot) {
      return !PaddleNeedsGradient(op.type().str(), slot) && op.Outputs(slot).size() == 1 &&
             op.Output(slot) && !op.Output(slot)->HasUses();
    };
    OpSpec spec(op);
    bool changed = false;
    for (OpSpec::Output& slot : spec.outputs) {
      if (!unread(slot.name.str())) continue;
      slot.results.clear();
      changed = true;
    }
    if (changed) rewriter.Rebuild(op, std::move(spec));
  }
}

// op_role_var holds pairs of a parameter and its gradient.
void DropRoleVariables(Builder& builder, const Parameters& frozen) {
  for (Op& op : builder.graph().top().ops()) {
    const std::vector<std::string> names = op.attrs().Strings("op_role_var");
    std::vector<std::string> kept;
    for (size_t i = 0; i < names.size(); ++i) {
      if (!frozen.contains(op.block().Find(names[i / 2 * 2]))) kept.push_back(names[i]);
    }
    if (kept != names) builder.SetAttrs(op, OpSpec(op).Attr("op_role_var", kept).attrs);
  }
}

std::vector<bool> NeededVariables(const Graph& graph) {
  std::vector<bool> needed = VariablesWithValues(graph);
  MarkSpelledVariables(graph, needed);
  return needed;
}

// Such as the moments of an optimizer op that is gone.
void DropVariablesNoLongerNeeded(Builder& builder, const std::vector<bool>& before,
                                 const Parameters& frozen) {
  Block& top = builder.graph().top();
  const std::vector<bool> after = NeededVariables(builder.graph());
  const auto lost = [&](const Variable& variable) {
    return variable.id() < before.size() && before[variable.id()] && !after[variable.id()] &&
           !variable.is_parameter() && !frozen.contains(top.Find(variable.name()));
  };
  builder.RemoveArgumentsIf(top, [&](const Value& argument) { return lost(*argument.home()); });
  builder.RemoveVariablesIf(top, lost);
}

}  // namespace

Parameters UpdatedParameters(const Graph& graph) {
  Parameters parameters;
  Walk(graph.top(), [&](const Op& op) {
    for (const Use& use : InputsFor(op, SlotRole::kParameter)) {
      if (use.get()) parameters.insert(use.get()->home());
    }
  });
  return parameters;
}

absl::Status DropUpdates(PassContext& context, const Parameters& frozen) {
  const Graph& graph = context.graph();
  Rewriter& rewriter = context.rewriter();
  if (std::ranges::none_of(graph.top().ops(), IsTrainingOp)) return absl::OkStatus();
  const std::vector<bool> needed = NeededVariables(graph);
  OARLOCK_RETURN_IF_ERROR(EraseOptimizers(rewriter, frozen));
  DropRoleVariables(rewriter.Edit(), frozen);
  OARLOCK_RETURN_IF_ERROR(RunCleanup(context, "dce"));
  OARLOCK_RETURN_IF_ERROR(DropTermsOfSums(rewriter, frozen, UpdatedParameters(graph)));
  OARLOCK_RETURN_IF_ERROR(RunCleanup(context, "dce"));
  DropUnreadGradients(rewriter);
  rewriter.Finish();
  DropVariablesNoLongerNeeded(rewriter.Edit(), needed, frozen);
  return absl::OkStatus();
}

}  // namespace oarlock
