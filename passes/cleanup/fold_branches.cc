// Removes the branches and loops whose conditions are constant. The region of a branch that is
// always taken comes to stand in its place, and a `select_input` gives way to the value that it
// picks. A region that a gradient op refers to stays.
#include "ir/edit/regions.h"
#include "ir/schema.h"
#include "passes/cleanup/known_number.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

bool FoldRegion(Rewriter& rewriter, Op& op) {
  const bool loop = HasTrait(op, Trait::kLoop);
  const std::optional<int64_t> taken = KnownNumber(rewriter, op.Input(loop ? "Condition" : "Cond"));
  if (!taken || (loop && *taken)) return false;
  if (!HasFreeArguments(op)) return rewriter.Decline("other ops find its values by name");
  bool copyable = true;
  Walk(*op.regions()[0], [&](const Op& inner) { copyable &= inner.schema() != nullptr; });
  if (*taken && !copyable) return rewriter.Decline("it holds an op without a schema");
  InlineRegion(rewriter, op, *taken != 0);
  return true;
}

bool FoldSelection(Rewriter& rewriter, Op& op) {
  const std::optional<int64_t> index = KnownNumber(rewriter, op.Input("Mask"));
  Value* picked = index && *index >= 0 ? op.Input("X", *index) : nullptr;
  if (!picked || !picked->type().dense()) return false;
  // Like a region, a selection has no kernel, so --check judges it within the whole program.
  Value& result = *op.Output("Out");
  Op& copy = rewriter.Insert(
      op, OpSpec("assign").In("X", picked).Out("Out", result.home(), picked->type()));
  while (result.HasUses()) rewriter.SetOperand(*result.uses().begin(), copy.Output("Out"));
  rewriter.Erase(op);
  return true;
}

absl::Status FoldBranches(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  bool folded = false;
  // A region that has been opened may hold further ones.
  for (bool again = true; std::exchange(again, false);) {
    for (Op* op : EditableOps(context.graph())) {
      const bool has_region = HasTrait(*op, Trait::kLoop) || HasTrait(*op, Trait::kBranch);
      if (op->erased() || (!has_region && !op->Is("select_input"))) continue;
      again |= rewriter.Apply(has_region ? "constant-condition" : "constant-selection", *op, [&] {
        return has_region ? FoldRegion(rewriter, *op) : FoldSelection(rewriter, *op);
      });
    }
    folded |= again;
  }
  if (!folded) return absl::OkStatus();
  rewriter.Finish();
  return InferTypes(context.graph(), {.evaluate = rewriter.evaluator()}).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fold-branches", "Removes the branches and loops whose conditions are constant")
      .SeesForwardOnly()
      .SharesName()
      .Run(FoldBranches);
}

}  // namespace oarlock
