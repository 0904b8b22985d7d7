// Puts the body of each user's op in its place. The ops of a body stay as the user wrote them;
// `decompose` goes on to the primitives.
#include <algorithm>

#include "ir/rewrite/legalize.h"
#include "ir/user_ops.h"
#include "ops/user/constant_like.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

absl::Status InlineUserOps(PassContext& context) {
  Graph& graph = context.graph();
  const std::vector<std::string> only = context.options().Strings("ops");
  for (const std::string& type : only) {
    OARLOCK_REQUIRE(FindUserOpOrGuest(graph, type), "no op named ", type, " has been defined",
                    FindSchema(type) ? "; decompose opens those that are built in" : "");
  }
  if (graph.user_ops().empty()) return absl::OkStatus();
  const bool keep_implemented = context.options().Bool("keep-implemented");
  const auto takes = [&](const Op& op) {
    if (!IsUserOp(op)) return !op.Is(kConstantLike);
    const bool chosen = only.empty() || std::ranges::count(only, op.type()) > 0 ||
                        std::ranges::count(only, op.schema()->user->name) > 0;
    return !chosen || !op.schema()->body || (keep_implemented && IsImplemented(op.schema()));
  };
  Rewriter& rewriter = context.rewriter();
  OARLOCK_ASSIGN_OR_RETURN(KnownValues known,
                           InferTypes(graph, {.evaluate = rewriter.evaluator()}));
  return Legalize(rewriter, {"inline", takes}, std::move(known)).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("inline", "Replaces each op that a user has defined by its body")
      .KeepsGradients()
      .Option("ops", AttrKind::kStrings, "Only these op types")
      .Option("keep-implemented", false, "Leave the ops that have an implementation")
      .SharesName()
      .Run(InlineUserOps);
}

}  // namespace oarlock
