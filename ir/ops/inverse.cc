#include "ir/ops/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

absl::StatusOr<Type> Inverted(const OpView&, Type x) {
  OARLOCK_REQUIRE(x.rank() >= 2 && MayEqual(x.dim(-1), x.dim(-2)), "Input is ", x,
                  ", but must hold square matrices");
  return x;
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("inverse")
      .In("Input")
      .Out("Output")
      .Infer(Forward(Inverted, "Input", "Output"))
      .Differentiable();
}

}  // namespace oarlock::tensor_ops
