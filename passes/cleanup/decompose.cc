// Opens the bodies of ops until only primitives and opaque ops are left. An op also stays if its
// body depends on what is not known before the run, such as a rank, or if it hands on LoD that a
// later op reads; --why-not gives the reason.
#include <algorithm>

#include "ir/rewrite/legalize.h"
#include "llvm/ADT/SetVector.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

using Values = llvm::SetVector<const Value*>;

// The values that an op's operand may hand its LoD on to. Those of a region are not told apart.
void AddHeirs(const Use& use, Values& values) {
  const Op& op = use.user().Is(kYield) && use.user().block().owner() ? *use.user().block().owner()
                                                                     : use.user();
  for (const Block* region : op.regions()) values.insert_range(region->arguments());
  const Type from = use.get()->type();
  for (const Value& result : op.results()) {
    const Type to = result.type();
    const bool other_rows = from.rank() > 0 && to.rank() > 0 && !MayEqual(from.dim(0), to.dim(0));
    if (!other_rows || !op.regions().empty() || op.Is("concat")) values.insert(&result);
  }
}

// Primitives know nothing of LoD, and lose it wherever the number of rows changes. So these are the
// ids of the ops that may lie between one that makes LoD and one that may read it.
llvm::DenseSet<uint32_t> LodCarriers(const Graph& graph, const KnownValues& known) {
  const auto declared = [](const Value& value) {
    return value.home() &&
           (value.home()->declaration().lod_level > 0 || !value.home()->weight().lod.empty());
  };
  Values with_lod;
  for (const Value* argument : graph.top().arguments()) {
    if (declared(*argument)) with_lod.insert(argument);
  }
  Walk(graph.top(), [&](const Op& op) {
    for (const Value& result : op.results()) {
      if (declared(result) || HasTrait(op, Trait::kSetsLod)) with_lod.insert(&result);
    }
  });
  llvm::SetVector<const Op*> carriers;
  for (size_t i = 0; i < with_lod.size(); ++i) {
    for (const Use& use : with_lod[i]->uses()) {
      AddHeirs(use, with_lod);
      const Op& user = use.user();
      const bool is_output = user.Is("fetch") || &user == &graph.top().yield();
      if (is_output ? declared(*use.get())
                    : user.Is("fill_constant_batch_size_like") ||
                          (!HasTrait(user, Trait::kPrimitive) && !Expand(user, known).ok()))
        carriers.insert(&user);
    }
  }
  for (size_t i = 0; i < carriers.size(); ++i) {
    for (const Use& use : carriers[i]->operands()) {
      if (with_lod.contains(use.get()) && use.get()->op()) carriers.insert(use.get()->op());
    }
  }
  llvm::DenseSet<uint32_t> ids;
  for (const Op* op : carriers) ids.insert(op->id());
  return ids;
}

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
  const auto keep_lod = [carriers = LodCarriers(context.graph(), known)](Conversion& conversion) {
    Require(!carriers.contains(conversion.op().id()),
            "a later op may read the LoD that it hands on");
    return false;
  };
  return Legalize(rewriter, {"decompose", takes, keep_lod}, std::move(known)).status();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("decompose", "Replaces each op that has a body by primitives")
      .KeepsGradients()
      .Option("ops", AttrKind::kStrings, "Only these op types")
      .Option("keep", AttrKind::kStrings, "Op types that stay whole")
      .DefaultGoal(Goal::kRun)
      .Run(Decompose);
}

}  // namespace oarlock
