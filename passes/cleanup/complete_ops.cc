// Gives ops what stock Paddle needs of them and the program lacks. A program that was written as
// text may lack attributes such as `in_dtype`. An exported one lacks by-products such as XShape,
// since Paddle drops them on saving, and yet cannot build the op's gradient without them.
#include <algorithm>

#include "ir/rewrite/complete.h"
#include "ir/schema.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// In test mode these compute the same as in training, but keep nothing for their gradients.
bool SkipsByProducts(const Op& op) {
  constexpr std::string_view kTypes[] = {"gru", "lrn", "lstm", "rnn", "sequence_pool"};
  return std::ranges::count(kTypes, op.type().str()) > 0 &&
         AttrReader(op.stored_attrs(), nullptr).Bool("is_test");
}

bool HasMore(const OpSpec& spec, const Op& op) {
  size_t results = 0;
  for (const OpSpec::Output& slot : spec.outputs) results += slot.results.size();
  const auto is_stored = [&](const Attr& attr) { return op.attrs().HasAttr(attr.name.str()); };
  return results > op.results().size() || !std::ranges::all_of(spec.attrs, is_stored);
}

// Whether Paddle can build the gradient only of `spec`, and not of `op`.
bool MakeDifferentiable(const Op& op, OpSpec& spec) {
  AddResults(spec, *op.schema(), /*by_products_only=*/true);
  AddWhatTheGradientNeeds(spec, *op.schema());
  if (!SkipsByProducts(op)) return spec.inputs.size() > op.signature().inputs.size();
  spec.Attr("is_test", false);
  if (op.Is("rnn")) spec.Attr("dropout_prob", 0.0);
  return true;
}

absl::Status CompleteOps(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  if (rewriter.goal() == Goal::kRun) return absl::OkStatus();
  const bool training = rewriter.goal() == Goal::kTraining;
  for (Op* op : EditableOps(context.graph())) {
    if (op->erased() || !op->schema() || !op->regions().empty()) continue;
    OpSpec spec(*op);
    DeriveAttrs(spec, context.graph());
    const bool changed = training && op->schema()->differentiable && MakeDifferentiable(*op, spec);
    if (!changed && !HasMore(spec, *op)) continue;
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
      .Run(CompleteOps);
}

}  // namespace oarlock
