#include "ir/rewrite/legalize.h"

#include <algorithm>
#include <map>

#include "ir/program.h"
#include "support/interrupt.h"

namespace oarlock {
namespace {

// No sane body is made of ops that are made of ops so many times over.
constexpr int kDeepestBody = 32;

// If it fails, `op` becomes the one that is left.
absl::Status Convert(Rewriter& rewriter, const Target& target, Op*& op, KnownValues& known) {
  absl::Status status;
  rewriter.Apply(target.name, *op, [&] {
    Conversion conversion(rewriter, *op, known, target.insert);
    status = Catching([&] {
      if (!target.rule || !target.rule(conversion)) conversion.ReplaceByBody();
    });
    if (!status.ok() && target.leave) op = &target.leave(conversion);
    return status.ok() || rewriter.Decline(status.message());
  });
  return status;
}

void CollectInnerFirst(const Block& block, const Target& target, std::vector<Op*>& ops) {
  for (Op& op : block.ops()) {
    if (!op.regions().empty() && target.enters(op)) {
      for (const Block* region : op.regions()) CollectInnerFirst(*region, target, ops);
    }
    ops.push_back(&op);
  }
}

}  // namespace

Conversion::Conversion(Rewriter& rewriter, Op& op, KnownValues& known, Emitter::Insert insert)
    : rewriter_(&rewriter),
      op_(&op),
      known_(&known),
      emitter_(
          rewriter.graph(),
          insert ? std::move(insert) : [&rewriter, &op](OpSpec spec) -> Op& {
            return rewriter.Create(op, std::move(spec));
          },
          known) {}

void Conversion::Replace(const Terms& results) {
  std::vector<Value*> values;
  for (const Value& result : op_->results()) {
    Value* value = result.HasUses() ? results.at(result.index()).get() : nullptr;
    Require(value || !result.HasUses(), "nothing stands for its result ", result.name());
    // Each result needs a new value of its own, which can take its name and flags.
    const bool is_new = value && value->op() && value->op()->origin() != 0 &&
                        value->op()->origin() == rewriter_->current().number;
    if (value && (!is_new || std::ranges::count(values, value) > 0))
      value = &rewriter_->Create(OpSpec("assign").In("X", value));
    values.push_back(value);
    const Tensor* data = known_->Data(result);
    const Dims* contents = known_->Contents(result);
    if (value && (data || contents) && value->type().IsStatic())
      known_->Set(*value, data ? *data : Tensor(), contents ? *contents : Dims());
  }
  Require(rewriter_->Replace(*op_, values), "its results cannot be replaced");
}

void Conversion::ReplaceByBody(const BodyRule& body) {
  // A body may rely on what the shape rule checks.
  std::vector<Type> types;
  Dims contents;
  OrRaise(ApplyShapeRule(*op_, *known_, types, contents));
  std::vector<Value*> operands;
  for (const Use& use : op_->operands()) operands.push_back(use.get());
  const Expansion expansion =
      OrRaise(body ? Expand(*op_, *known_, body) : ExpandForProgram(*op_, *known_));
  Replace(Inline(expansion, emitter_, operands));
}

absl::StatusOr<std::vector<Leftover>> Legalize(Rewriter& rewriter, const Target& target,
                                               KnownValues known) {
  std::vector<Leftover> leftovers;
  std::vector<std::pair<Op*, int>> pending;  // With how many conversions have led to it.
  std::vector<Op*> ops = target.enters ? std::vector<Op*>() : EditableOps(rewriter.graph());
  if (target.enters) CollectInnerFirst(rewriter.graph().top(), target, ops);
  for (Op* op : llvm::reverse(ops)) pending.emplace_back(op, 0);
  while (!pending.empty() && !rewriter.record().AtLimit()) {
    OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
    auto [op, depth] = pending.back();
    pending.pop_back();
    if (op->erased() || op->Is(kYield) || op->Is(kUndef) || target.takes(*op)) continue;
    const size_t done = rewriter.record().rewrites().size();
    const absl::Status status = depth < kDeepestBody ? Convert(rewriter, target, op, known)
                                                     : Invalid("its conversion never ends");
    if (absl::IsInternal(status)) return InContext(status, Describe(*op));
    if (!status.ok()) leftovers.push_back({op, std::string(status.message())});
    if (rewriter.record().rewrites().size() == done) continue;
    for (const Op* added : llvm::reverse(rewriter.record().rewrites().back().added))
      pending.emplace_back(const_cast<Op*>(added), depth + 1);
  }
  std::erase_if(leftovers, [](const Leftover& leftover) { return leftover.op->erased(); });
  return leftovers;
}

absl::Status RefuseLeftovers(std::span<const Leftover> leftovers, std::string_view heading) {
  std::map<std::pair<std::string_view, std::string_view>, int> counts;
  for (const auto& [op, reason] : leftovers) ++counts[{op->type().str(), reason}];
  std::string message(heading);
  for (const auto& [kind, count] : counts) {
    absl::StrAppend(&message, "\n  ", kind.first,
                    count > 1 ? absl::StrCat(" (", count, " ops)") : "", ": ", kind.second);
  }
  return leftovers.empty() ? absl::OkStatus() : Unsupported(message);
}

}  // namespace oarlock
