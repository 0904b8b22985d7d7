// Gives attributes the form that today's Paddle insists on. It converts between kinds of numbers
// by itself, but not between a number and a list, as early Fluid's `dim` of a reduction needs.
#include "ir/schema.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// Early Fluid never broadcast X, so the gradient of a sum took its shape from Out@GRAD.
void AddShapeOperands(Rewriter& rewriter) {
  for (Op* op : EditableOps(rewriter.graph())) {
    const bool of_sum = op->Is("elementwise_add_grad") || op->Is("elementwise_sub_grad");
    if (!of_sum || op->erased() || op->Input("X") || !op->Input("Out@GRAD")) continue;
    rewriter.Apply("missing-operand", *op, [&] {
      rewriter.Rebuild(*op, OpSpec(*op).In("X", op->Input("Out@GRAD")));
      return true;
    });
  }
}

absl::Status Upgrade(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  AddShapeOperands(rewriter);
  for (Op* op : EditableOps(context.graph())) {
    if (!op->schema() || op->erased()) continue;
    std::optional<OpSpec> spec;
    for (const AttrList* declared : {&op->schema()->defaults, &op->schema()->required_attrs}) {
      for (const Attr& attr : *declared) {
        const AttrValue* stored = FindAttr(op->stored_attrs(), attr.name.str());
        const bool operand =
            stored && (stored->kind == AttrKind::kVar || stored->kind == AttrKind::kVars);
        if (!stored || operand || IsList(stored->kind) == IsList(attr.value.kind) ||
            !stored->ConvertsTo(attr.value.kind))
          continue;
        if (!spec) spec.emplace(*op);
        spec->Attr(attr.name, *stored);
      }
    }
    if (!spec) continue;
    rewriter.Apply("attribute-kind", *op, [&] {
      rewriter.Rebuild(*op, *std::move(spec));
      return true;
    });
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("upgrade", "Rewrites old forms of ops that Paddle no longer reads")
      .KeepsGradients()
      .Run(Upgrade);
}

}  // namespace oarlock
