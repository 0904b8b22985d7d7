// Computes pure ops whose operands are all constants. What comes from a weight becomes a weight;
// anything else becomes a fill_constant or a short assign_value, or is left alone.
#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "ops/fused/stored_weight.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// Folding it would undo the saving of a half or int8 weight.
bool WidensStoredWeight(const Op& op) {
  const Value* result = MainResult(op);
  const std::optional<StoredWeight> weight = result ? StoredWeightOf(*result) : std::nullopt;
  return weight && std::ranges::any_of(result->uses(),
                                       [&](const Use& use) { return TakesStored(use, *weight); });
}

bool MayFold(const Op& op, Goal goal) {
  if (op.operands().empty() || !ControlRegions(op).empty() || !op.IsPure() ||
      !op.HasUsedResults() || HasTrait(op, Trait::kSetsLod) ||
      std::ranges::any_of(op.operands(), &Use::BindsName)) {
    return false;
  }
  return (goal == Goal::kRun || !IsQuantizer(op)) && !WidensStoredWeight(op);
}

// Empty unless all are constants. One whose data is not read needs only a static type.
std::vector<Tensor> ConstantOperands(const Op& op, Rewriter& rewriter) {
  std::vector<Tensor> operands;
  for (const Use& use : op.operands()) {
    const bool needed = use.get() && (use.ReadsData() || !use.get()->type().IsStatic());
    operands.push_back(needed ? rewriter.Constant(*use.get()) : Tensor());
    if (needed && !operands.back()) return {};
  }
  return operands;
}

// For all results together. Without it, forty concats that each double the last fill any memory.
int64_t ElementBudget(const Graph& graph, int64_t max_elements) {
  int64_t elements = std::clamp<int64_t>(max_elements, 1 << 20, kMaxTensorBytes);
  for (const Variable* variable : StateVariables(graph)) elements += variable->weight().size();
  return 16 * elements;
}

bool Fold(Op& op, std::span<const Tensor> operands, int64_t max_elements, int64_t& budget,
          Rewriter& rewriter) {
  std::vector<const Value*> weights;
  int64_t elements_read = 0;
  for (const Use& use : op.operands()) {
    if (!operands[use.index()]) continue;
    elements_read += operands[use.index()].size();
    if (!use.get()->op() && use.get()->home()->persistable()) weights.push_back(use.get());
  }
  for (const Value& result : op.results()) {
    if (!result.HasUses()) continue;
    if (!result.type().IsStatic())
      return rewriter.Decline("the size of ", result.name(), " is unknown");
    if (result.type().size() > std::min(budget, std::max(max_elements, elements_read)))
      return rewriter.Decline(result.name(), " would have ", result.type().size(), " elements");
    // A by-product such as XShape has no elements to fold.
    const SlotSchema* slot = op.SlotOf(result).schema;
    if (slot && slot->auxiliary && result.type().size() == 0) return false;
  }
  const absl::StatusOr<std::vector<Tensor>> results = rewriter.evaluator()(op, operands);
  if (!results.ok()) return rewriter.Decline(results.status().message());

  std::vector<Value*> values(op.results().size());
  for (const Value& result : op.results()) {
    if (!result.HasUses()) continue;
    const Tensor& tensor = (*results)[result.index()];
    if (!tensor || !tensor.lod.empty() || tensor.size() == 0) return false;
    Value* value =
        weights.empty() ? rewriter.CreateConstant(tensor) : rewriter.CreateWeight(tensor, weights);
    if (!value && rewriter.goal() == Goal::kRun) value = rewriter.CreateWeight(tensor, weights);
    if (!value)
      return rewriter.Decline("there is no place for the ", tensor.size(), " elements of ",
                              result.name());
    values[result.index()] = value;
    // Small results, which is what shape arithmetic has, are bounded by the number of ops.
    if (tensor.size() > kMaxKnownElements)
      budget = std::max(budget - tensor.size(), kMaxKnownElements);
  }
  return rewriter.Replace(op, values);
}

absl::Status FoldConstants(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  if (!rewriter.evaluator()) return absl::OkStatus();
  const int64_t max_elements = context.options().Int("max-elements");
  int64_t budget = ElementBudget(context.graph(), max_elements);
  for (Op* op : EditableOps(context.graph())) {
    if (op->erased() || !MayFold(*op, rewriter.goal())) continue;
    const std::vector<Tensor> operands = ConstantOperands(*op, rewriter);
    if (!operands.empty())
      rewriter.Apply("fold", *op,
                     [&] { return Fold(*op, operands, max_elements, budget, rewriter); });
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fold-constants", "Computes ops whose operands are constants")
      .KeepsGradients()
      .Option("max-elements", 1 << 16,
              "No result grows beyond this, or beyond its operands if they are larger")
      .Run(FoldConstants);
}

}  // namespace oarlock
