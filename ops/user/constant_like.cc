#include "ops/user/constant_like.h"

#include "ir/rewrite/rewriter.h"
#include "ops/prim/prim.h"

namespace oarlock {
namespace {

// Old programs have no tensors of rank 0, so it is of rank 1 unless its operand is a scalar.
Type TypeLike(Type x) { return {x.dtype(), Dims(std::min(x.rank(), 1), 1)}; }

void BuildConstant(BodyContext& op) {
  const Type type = TypeLike(op.Input("X"));
  const AttrValue& value = *op.Find("value");
  const Tensor tensor = IsFloat(type.dtype())
                            ? Tensor::FromDoubles(type.dtype(), type.dims(), value.ToFloats())
                            : Tensor::FromInts(type.dtype(), type.dims(), value.ToInts());
  std::optional<OpSpec> spec = ConstantSpec(tensor, Goal::kUnstated);
  op.Set("Out", spec ? op.emitter().Emit(*std::move(spec)).main() : Literal(op, tensor));
}

absl::Status InferConstant(ShapeContext& op) {
  const DType dtype = op.Input("X").dtype();
  const std::vector<double> value = op.Floats("value");
  OARLOCK_REQUIRE(value.size() == 1, "its value must be one number");
  OARLOCK_REQUIRE(IsFloat(dtype) || dtype == DType::kUnknown ||
                      Tensor::FromInts(dtype, {}, op.Ints("value")).ToDoubles() == value,
                  value[0], " is no ", dtype);
  op.Set("Out", TypeLike(op.Input("X")));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_SCHEMAS {
  Define(kConstantLike)
      .In("X")
      .Out("Out")
      .RequiredAttr("value", AttrKind::kScalar)
      .Takes("X", kOrdered)
      .ShapeOnly("X")
      .Infer(InferConstant)
      .Body(BuildConstant)
      .Is(Trait::kRoundsAsStored)
      .Is(Trait::kOarlockOnly);
}

}  // namespace oarlock
