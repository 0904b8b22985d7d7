#include "passes/cleanup/known_number.h"

#include "ir/regions.h"

namespace oarlock {
namespace {

// `fuel` bounds the ops that are evaluated.
Tensor Evaluate(Rewriter& rewriter, const Value& value, int& fuel) {
  if (!value.type().IsStatic() || value.type().size() > kMaxKnownElements) return {};
  if (Tensor constant = rewriter.Constant(value)) return constant;
  if (value.kind() == ValueKind::kCaptured)
    return Evaluate(rewriter, *OperandOf(value)->get(), fuel);
  const Op* op = value.op();
  if (!op || !op->IsPure() || !op->regions().empty() || op->operands().empty() ||
      !rewriter.evaluator() || --fuel < 0)
    return {};
  std::vector<Tensor> operands;
  for (const Use& use : op->operands()) {
    const bool needed = use.get() && (use.ReadsData() || !use.get()->type().IsStatic());
    operands.push_back(needed ? Evaluate(rewriter, *use.get(), fuel) : Tensor());
    if (needed && !operands.back()) return {};
  }
  const absl::StatusOr<std::vector<Tensor>> results = rewriter.evaluator()(*op, operands);
  return results.ok() ? (*results)[value.index()] : Tensor();
}

}  // namespace

std::optional<int64_t> KnownNumber(Rewriter& rewriter, const Value* value) {
  int fuel = 64;
  const Tensor tensor = value ? Evaluate(rewriter, *value, fuel) : Tensor();
  if (!tensor || tensor.size() != 1 || IsFloat(tensor.dtype())) return std::nullopt;
  return tensor.ToInts().at(0);
}

}  // namespace oarlock
