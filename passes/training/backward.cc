#include "passes/training/backward.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/prim/prim.h"
#include "support/interrupt.h"

namespace oarlock {
namespace {

bool IsArray(const Value& value) { return value.type().kind() == TypeKind::kArray; }

std::string Names(std::span<const Value* const> values) {
  const size_t listed = std::min<size_t>(values.size(), 5);
  const auto name = [](std::string* out, const Value* value) { *out += value->name(); };
  return absl::StrCat(
      absl::StrJoin(values.first(listed), ", ", name),
      listed < values.size() ? absl::StrCat(" and ", values.size() - listed, " more") : "");
}

}  // namespace

Backward::Backward(BackwardWriter& writer, Flow& flow, std::span<Value* const> wanted)
    : writer_(writer), flow_(flow) {
  for (const Value* value : wanted) wanted_[value] = nullptr;
}

void Backward::Add(Value* value, Term share) {
  if (Value* original = originals_.lookup(value)) value = original;
  if (share && flow_.Has(value)) shares_[value].push_back(share.get());
}

Term Backward::Take(Value* value) {
  const auto found = shares_.find(value);
  if (found == shares_.end()) return {};
  Terms shares;
  for (Value* share : found->second) shares.push_back(writer_(share));
  shares_.erase(found);
  const auto is_small = [&](Term share) { return small_.contains(share.get()); };
  if (shares.size() > 1 && !IsArray(*value) && std::ranges::none_of(shares, is_small))
    return writer_.emitter().Call("sum", shares);
  for (Term share : llvm::drop_begin(shares)) {
    shares[0] = IsArray(*value)
                    ? AddArrays(value, shares[0], share)
                    : Small(writer_.emitter().Call("elementwise_add", {shares[0], share}));
  }
  return shares[0];
}

Term Backward::TakeOrZeros(Value* value) {
  const Term gradient = Take(value);
  return gradient ? gradient : Zeros(value, value->type());
}

Term Backward::WantedGradient(Value* value) {
  return Widened(value->op() ? writer_(wanted_.lookup(value)) : Take(value), value);
}

void Backward::Sweep(std::span<Op* const> ops) {
  for (const Op* op : llvm::reverse(ops)) {
    if (flow_.Passes(*op)) Visit(*op);
  }
}

void Backward::Visit(const Op& op) {
  OrRaise(CheckInterrupt());
  Terms gradients;
  for (Value& result : op.results()) {
    // The result of a region may be undefined, and any other has its shape.
    const Term sum = Take(&result);
    const Term gradient = gradients.emplace_back(IsControlFlow(op) ? sum : Widened(sum, &result));
    if (const auto wanted = wanted_.find(&result); wanted != wanted_.end()) {
      wanted->second = gradient.get();
    } else if (gradient) {
      writer_.Name(*gradient.get(), GradientName(result.name()));
    }
  }
  const auto flows = [&](const Use& use) { return use.ReadsData() && flow_.Has(use.get()); };
  if (std::ranges::none_of(gradients, &Term::get) || std::ranges::none_of(op.operands(), flows))
    return;
  const size_t depth = visiting_.size();
  visiting_.push_back(&op);
  const absl::Status status = Catching([&] { ThroughOp(op, gradients); });
  // An op of a region has been blamed already, and one of a body leaves that to its op.
  const bool blamed = visiting_.size() > depth + 1;
  const bool in_body = depth > 0 && !IsControlFlow(*visiting_[depth - 1]);
  if (status.ok() || (in_body && !blamed)) visiting_.pop_back();
  if (status.ok()) return;
  if (blamed || in_body || absl::IsCancelled(status)) Raise(status);
  Raise(Unsupported(Describe(op), " cannot be differentiated: ", status.message(),
                    IsUndecided(status) ? "; fix the sizes with set-shape" : "", "; behind it are ",
                    Names(flow_.WantedBehind(op)), ", which `freeze` would leave out"));
}

void Backward::ThroughOp(const Op& op, const Terms& gradients) {
  Require(op.schema(), "it has no schema");
  if (IsControlFlow(op)) return ThroughRegion(op, gradients);
  if (op.Is("select_input")) return ThroughSelection(op, gradients[0]);
  if (ThroughArray(op, gradients)) return;
  std::vector<bool> wanted;
  for (const Use& use : op.operands()) wanted.push_back(use.ReadsData() && flow_.Has(use.get()));
  std::optional<Terms> given = PaddleGradients(op, writer_.emitter(), gradients, wanted);
  if (!given && !op.schema()->gradient) return ThroughBody(op, gradients);
  if (!given) {
    // A rule takes the shapes for granted, though an open length may have another name.
    const auto shaped = [&](Term gradient, Value* like) {
      return gradient ? Reshape(writer_(gradient.get()), ShapeOf(writer_(like))) : gradient;
    };
    Terms exact;
    for (Value& result : op.results()) exact.push_back(shaped(gradients[result.index()], &result));
    GradientContext context(op, writer_.emitter(), exact);
    op.schema()->gradient(context);
    given = context.given();
    for (const Use& use : op.operands()) {
      if (wanted[use.index()]) (*given)[use.index()] = shaped((*given)[use.index()], use.get());
    }
  }
  for (const Use& use : op.operands()) {
    if (wanted[use.index()]) Add(use.get(), (*given)[use.index()]);
  }
}

// Builds the body again, and sweeps that.
void Backward::ThroughBody(const Op& op, const Terms& gradients) {
  // A quantiser's body rounds, which would give zeros.
  const bool rounds = IsQuantizer(op) && !absl::StrContains(op.type().str(), "dequantize");
  Require(op.schema()->body && op.IsPure() && !rounds, op.type(), " has no gradient");
  std::vector<Value*> operands;
  for (const Use& use : op.operands()) {
    Value* local = operands.emplace_back(use.get() ? &writer_.Local(*use.get()) : nullptr);
    if (local == use.get() || !flow_.Has(use.get())) continue;
    originals_[local] = use.get();
    flow_.Insert(*local);
  }
  const Expansion expansion = OrRaise(ExpandForProgram(op, writer_.known()));
  Terms results;
  const std::vector<Op*> ops =
      writer_.Apart([&](Emitter& emitter) { results = Inline(expansion, emitter, operands); });
  for (const Op* inner : ops) flow_.Extend(*inner);
  for (const auto [result, gradient] : llvm::zip(results, gradients)) {
    if (result) Add(result.get(), gradient);
  }
  Sweep(ops);
}

}  // namespace oarlock
