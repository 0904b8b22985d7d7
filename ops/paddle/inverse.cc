#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<Type> Inverted(const OpView&, Type x) {
  OARLOCK_REQUIRE(x.rank() >= 2 && MayEqual(x.dim(-1), x.dim(-2)), "Input is ", x,
                  ", but must hold square matrices");
  return x;
}

absl::Status InferInverseGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type x, Inverted(op, op.Input("Output")));
  op.Set("Input@GRAD", x);
  return RequireType(op, "Output@GRAD", x.dtype(), x.dims());
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("inverse")
      .In("Input")
      .Out("Output")
      .Infer(Forward(Inverted, "Input", "Output"))
      .Differentiable();
  Define("inverse_grad").In("Output Output@GRAD").Out("Input@GRAD").Infer(InferInverseGrad);
}

}  // namespace oarlock::tensor_ops
