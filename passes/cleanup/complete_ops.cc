// Gives ops what stock Paddle needs of them and the program lacks. A program that was written as
// text may lack attributes such as `in_dtype`. An exported one lacks by-products such as XShape,
// since Paddle drops them on saving, and yet cannot build the op's gradient without them.
#include <algorithm>

#include "ir/rewrite/complete.h"
#include "ir/schema.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

bool HasMoreAttrs(const OpSpec& spec, const Op& op) {
  const auto is_stored = [&](const Attr& attr) { return op.attrs().HasAttr(attr.name.str()); };
  return !std::ranges::all_of(spec.attrs, is_stored);
}

absl::Status CompleteOps(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  if (rewriter.goal() == Goal::kRun) return absl::OkStatus();
  const bool training = rewriter.goal() == Goal::kTraining;
  for (Op* op : EditableOps(context.graph())) {
    if (op->erased() || !op->schema() || !op->regions().empty()) continue;
    OpSpec spec(*op);
    DeriveAttrs(spec, context.graph());
    const bool changed = training && MakeDifferentiable(*op, spec);
    if (!changed && !HasMoreAttrs(spec, *op)) continue;
    rewriter.Apply("complete", *op, [&] {
      rewriter.Rebuild(*op, std::move(spec));
      return true;
    });
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("complete-ops", "Adds the attributes and by-products that stock Paddle needs")
      .KeepsGradients()
      .Run(CompleteOps);
}

}  // namespace oarlock
