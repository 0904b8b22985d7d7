#include "verify/as_written.h"

#include <algorithm>

#include "ir/devices.h"
#include "runtime/evaluate.h"

namespace oarlock {
namespace {

using Tensors = std::vector<Tensor>;

class TensorFacts : public OpFacts {
 public:
  explicit TensorFacts(std::span<const Tensor> operands) : operands_(operands) {}

  Type OperandType(const Op& op, int operand) const override {
    const Tensor& tensor = operands_[operand];
    if (tensor) return {tensor.dtype(), tensor.dims()};
    return op.operands()[operand].ReadsData() ? Type() : OpFacts::OperandType(op, operand);
  }
  const Tensor* Data(const Op& op, int operand) const override {
    const bool given = operands_[operand] && IsSetupData(op.operands()[operand]);
    return given ? &operands_[operand] : nullptr;
  }

 private:
  std::span<const Tensor> operands_;
};

// A 16-bit float is computed in f32 and rounded once, as the reference does but for that width.
bool HasNarrowSteps(const Op& op, std::span<const Tensor> operands) {
  const auto is_f32 = [](const Tensor& tensor) { return tensor.dtype() == DType::kF32; };
  const auto is_plain = [](const Tensor& tensor) {
    return !tensor.rows && !(IsFloat(tensor.dtype()) && SizeOf(tensor.dtype()) < sizeof(float));
  };
  return op.schema() && op.schema()->body && op.IsPure() && std::ranges::any_of(operands, is_f32) &&
         std::ranges::all_of(operands, is_plain);
}

}  // namespace

absl::StatusOr<Tensors> EvaluateAsWritten(const Op& op, std::span<const Tensor> operands) {
  // This checks the operands, and gives the results their types and LoD.
  OARLOCK_ASSIGN_OR_RETURN(Tensors results, EvaluateByBody(op, operands));
  if (!HasNarrowSteps(op, operands)) return results;
  const absl::StatusOr<Expansion> body = Expand(op, TensorFacts(operands));
  if (absl::IsUnimplemented(body.status())) return results;
  OARLOCK_RETURN_IF_ERROR(body.status());
  OARLOCK_ASSIGN_OR_RETURN(const Tensors narrow,
                           EvaluateExpansion(*body, operands, EvaluateAsWritten));
  for (size_t i = 0; i < results.size(); ++i) {
    if (!narrow[i] || !results[i] || results[i].rows) continue;
    Lod lod = std::move(results[i].lod);
    results[i] = narrow[i].Cast(results[i].dtype());
    results[i].lod = std::move(lod);
  }
  return results;
}

absl::StatusOr<Tensors> EvaluateExpansion(const Expansion& body, std::span<const Tensor> operands,
                                          const Evaluator& evaluate) {
  Tensors values(body.graph->value_id_bound());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (body.operands[i]) values[body.operands[i]->id()] = operands[i];
  }
  const auto tensor_of = [&](const Value* value) { return value ? values[value->id()] : Tensor(); };
  for (const Op& op : body.graph->top().ops()) {
    if (op.Is(kYield)) break;
    Tensors given;
    for (const Use& use : op.operands()) given.push_back(tensor_of(use.get()));
    OARLOCK_ASSIGN_OR_RETURN(const Tensors results, evaluate(op, given));
    for (const Value& result : op.results()) values[result.id()] = results[result.index()];
  }
  Tensors results;
  for (const Value* result : body.results) results.push_back(tensor_of(result));
  return results;
}

}  // namespace oarlock
