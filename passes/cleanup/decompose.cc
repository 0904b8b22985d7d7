// Opens the bodies of ops until only primitives and opaque ops are left. An op also stays if its
// body depends on what is not known before the run, such as a rank; --why-not gives the reason.
#include <algorithm>

#include "ir/rewrite/legalize.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

absl::Status Decompose(PassContext& context) {
  const std::vector<std::string> only = context.options().Strings("ops");
  const std::vector<std::string> kept = context.options().Strings("keep");
  for (const std::vector<std::string>* types : {&only, &kept}) {
    for (const std::string& type : *types)
      OARLOCK_REQUIRE(FindSchema(type), "there is no op ", type);
  }
  const uint32_t first_new = context.graph().op_id_bound();
  const auto takes = [&](const Op& op) {
    const bool chosen = only.empty() || op.id() >= first_new || std::ranges::count(only, op.type());
    return !op.schema() || !op.schema()->body || !chosen || std::ranges::count(kept, op.type());
  };
  Rewriter& rewriter = context.rewriter();
  OARLOCK_ASSIGN_OR_RETURN(KnownValues known,
                           InferTypes(context.graph(), {.evaluate = rewriter.evaluator()}));
  return Legalize(rewriter, {"decompose", takes}, std::move(known)).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("decompose", "Replaces each op that has a body by primitives")
      .Option("ops", AttrKind::kStrings, "Only these op types")
      .Option("keep", AttrKind::kStrings, "Op types that stay whole")
      .DefaultGoal(Goal::kRun)
      .Run(Decompose);
}

}  // namespace oarlock
