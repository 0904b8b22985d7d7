// Gives attributes the form that today's Paddle insists on. It converts between kinds of numbers
// by itself, but not between a number and a list, as early Fluid's `dim` of a reduction needs.
#include "ir/schema.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

absl::Status Upgrade(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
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
  DefinePass("upgrade", "Rewrites old forms of attributes that Paddle no longer reads")
      .Run(Upgrade);
}

}  // namespace oarlock
