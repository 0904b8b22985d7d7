#include "verify/check/implementations.h"

#include <map>

#include "ir/regions.h"
#include "ir/user_ops.h"
#include "runtime/evaluate.h"
#include "verify/check/comparison.h"

namespace oarlock::check {
namespace {

bool HasBoth(const Op& op) { return IsImplemented(op.schema()) && op.schema()->body; }

// Without a body, the reference too has to call the implementation.
std::shared_ptr<Schema> WithoutBody(const Schema& schema) {
  const std::shared_ptr<Schema> copy = CopyOfUserSchema(schema);
  copy->type = absl::StrCat(schema.type, ".implementation");
  copy->user = std::make_shared<UserParts>(copy->type, schema.user->line);
  copy->user->implementation = schema.user->implementation.load();
  copy->body = nullptr;
  copy->infer = [&schema](ShapeContext& op) {
    const absl::StatusOr<Expansion> body = Expand(op.op(), op.facts(), schema.body);
    if (!body.ok()) return IsUndecided(body.status()) ? absl::OkStatus() : body.status();
    for (const Value& result : op.op().results()) {
      const Value* given = body->results[result.index()];
      if (given) op.Set(op.op().SlotOf(result).name.str(), WithoutSymbols(given->type()));
    }
    return absl::OkStatus();
  };
  return copy;
}

absl::Status CompareOne(Rewriter& rewriter, Op& op, const Schema& implemented, Context& context,
                        uint64_t seed) {
  OpSpec spec(op);
  spec.user_op = &implemented;
  for (OpSpec::Output& slot : spec.outputs) std::ranges::fill(slot.results, OpSpec::Result());
  const Op& twin = rewriter.Create(op, std::move(spec));
  for (const Value& result : op.results()) {
    if (!result.home()) continue;
    const Symbol slot = op.SlotOf(result).name;
    const absl::Status status =
        Compare({rewriter, result, *twin.Output(slot.str()), false}, context, seed).status;
    if (absl::IsCancelled(status)) return status;
    if (status.ok()) continue;
    return implemented.user->implementation.load()->line.Mark(absl::AbortedError(absl::StrCat(
        "the implementation of ", op.type(),
        absl::IsAborted(status) ? " differs from its body: " : " cannot be checked: ", slot, " ",
        status.message())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> CompareImplementations(const Graph& graph, uint64_t seed) {
  if (std::ranges::none_of(graph.user_ops(), IsImplemented)) return 0;
  const std::unique_ptr<Graph> copy = Clone(graph);
  Walk(copy->top(), [&](Op& op) { Builder(*copy).SetOrigin(op, 0); });
  Context context{.sizings = ChooseSizings(*copy)};
  Record record(*copy);
  Rewriter rewriter(*copy, record, {.pass = "check", .evaluate = EvaluateOp});
  std::map<const Schema*, std::shared_ptr<Schema>> implemented;
  for (Op* op : EditableOps(*copy)) {
    if (!HasBoth(*op)) continue;
    std::shared_ptr<Schema>& twin = implemented[op->schema()];
    if (!twin) twin = WithoutBody(*op->schema());
    absl::Status status;
    rewriter.Apply("implementation", *op, [&] {
      status = CompareOne(rewriter, *op, *twin, context, seed + op->id());
      return false;
    });
    OARLOCK_RETURN_IF_ERROR(status);
  }
  return std::ssize(implemented);
}

}  // namespace oarlock::check
