// Moves the ops of a loop that compute the same in each iteration ahead of it. A loop may not run
// at all, so an op that could fail, as for an index or a shape, moves only if the loop is known to
// run.
#include <algorithm>

#include "ir/edit/regions.h"
#include "ir/schema.h"
#include "ir/user_ops.h"
#include "passes/cleanup/known_number.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

bool IsInvariant(const Op& op) {
  const auto is_outer = [](const Use& use) {
    return !use.get() || (use.get()->kind() == ValueKind::kCaptured && !use.BindsName());
  };
  const auto is_plain = [](const Value& result) {
    return !result.home() || (result.type().dense() && !result.home()->persistable());
  };
  // A value that the loop carries has to be written in it, and a copy is no cheaper than a copy.
  const bool carried = std::ranges::any_of(op.results(), [](const Value& result) {
    return std::ranges::any_of(result.uses(), &Use::BindsName);
  });
  return op.IsPure() && op.regions().empty() && !op.Is(kUndef) && op.HasUsedResults() &&
         !(carried && (op.Is("assign") || op.operands().empty())) &&
         std::ranges::all_of(op.operands(), is_outer) &&
         std::ranges::all_of(op.results(), is_plain);
}

// Integers may be indices, sizes or divisors, and opaque ops may check anything.
bool MayFail(const Op& op) {
  const auto reads_integers = [](const Use& use) {
    return use.get() && use.ReadsData() && !IsFloat(use.get()->type().dtype());
  };
  if (!op.schema()->body || IsImplemented(op.schema()) ||
      std::ranges::any_of(op.operands(), reads_integers))
    return true;
  ConstraintScope scope(/*nested=*/false);
  std::vector<Type> types;
  Dims contents;
  return !ApplyShapeRule(op, OpFacts::FromGraph(), types, contents).ok() ||
         !scope.constraints().empty() || std::ranges::none_of(types, &Type::ranked);
}

void HoistFrom(Rewriter& rewriter, Block& body) {
  const bool runs = KnownNumber(rewriter, body.owner()->Input("Condition")).value_or(0) != 0;
  for (Op* op : llvm::to_vector(llvm::make_pointer_range(body.ops()))) {
    if (op->erased() || !IsInvariant(*op)) continue;
    rewriter.Apply("invariant", *op, [&] {
      if (!HasFreeArguments(*body.owner()))
        return rewriter.Decline("the loop's gradient finds its values by name");
      if (!runs && MayFail(*op))
        return rewriter.Decline("it may fail, and the loop may not run at all");
      MoveAcross(rewriter, *op, body.owner()->block(), body.owner());
      return true;
    });
  }
}

absl::Status HoistInvariants(PassContext& context) {
  std::vector<Block*> bodies;
  for (const Op* op : EditableOps(context.graph())) {
    if (HasTrait(*op, Trait::kLoop) && op->regions().size() == 1)
      bodies.push_back(op->regions()[0]);
  }
  // Inner loops first, so that what leaves them may go on.
  for (Block* body : llvm::reverse(bodies)) HoistFrom(context.rewriter(), *body);
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("hoist-invariants", "Moves what is the same in each iteration out of its loop")
      .SeesForwardOnly()
      .SharesName()
      .Run(HoistInvariants);
}

}  // namespace oarlock
