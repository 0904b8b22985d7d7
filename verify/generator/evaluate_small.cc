#include "verify/generator/evaluate_small.h"

#include "ir/infer.h"
#include "runtime/cell.h"
#include "runtime/evaluate.h"

namespace oarlock {
namespace {

constexpr int64_t kMaxElements = 8192;

class TensorFacts : public OpFacts {
 public:
  explicit TensorFacts(std::span<const Tensor> operands) : operands_(operands) {}

  Type OperandType(const Op&, int operand) const override { return TypeOf(operands_[operand]); }
  const Tensor* Data(const Op&, int operand) const override {
    return operands_[operand] ? &operands_[operand] : nullptr;
  }

 private:
  std::span<const Tensor> operands_;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> EvaluateIfSmall(const Op& op,
                                                    std::span<const Tensor> operands) {
  std::vector<Type> types;
  Dims contents;
  OARLOCK_RETURN_IF_ERROR(ApplyShapeRule(op, TensorFacts(operands), types, contents));
  for (const Type type : types) OARLOCK_REQUIRE(type.size() <= kMaxElements, "it is too large");
  return EvaluateOp(op, operands);
}

}  // namespace oarlock
