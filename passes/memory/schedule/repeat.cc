#include "passes/memory/schedule/repeat.h"

#include "ir/program.h"
#include "ir/regions.h"
#include "ops/fused/fusion.h"

namespace oarlock::schedule {

OpSpec SpecOfRepeat(Block& block, const Op& op) {
  OpSpec spec(op);
  for (Block*& region : spec.regions) region = &CopyFusedBlock(*region, block);
  if (op.attrs().HasAttr("op_role")) spec.Attr("op_role", static_cast<int>(kBackwardRole));
  return spec;
}

Variable& HomeOfRepeat(Rewriter& rewriter, Block& block, const Value& value) {
  Declaration declaration = value.home()->declaration();
  declaration.flags = {.stop_gradient = declaration.flags.stop_gradient};
  declaration.source = Declaration::kImplied;
  declaration.type = WithoutSymbols(value.type());
  return rewriter.Edit().AddFreshVariable(block, absl::StrCat(value.name(), ".again"), declaration);
}

}  // namespace oarlock::schedule
