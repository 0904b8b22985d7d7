// What the bodies of losses, optimizers, quantisation and random ops share.
#pragma once

#include "ops/paddle/elementwise.h"
#include "ops/prim/prim.h"

namespace oarlock::elementwise {

// An operand in `shape`. Paddle takes any tensor that has as many elements.
inline Term InShape(const OpTerms& op, std::string_view slot, const Shape& shape) {
  OrRaise(RequireElements(op, slot, Product(DimsOf(shape))));
  return Reshape(op.In(slot), shape);
}
inline Term InLike(const OpTerms& op, std::string_view slot, Term like) {
  OrRaise(RequireDType(op, slot, like.dtype()));
  return InShape(op, slot, ShapeOf(like));
}

// What floats of this type are computed in.
inline DType AtLeastF32(DType dtype) { return dtype == DType::kF64 ? dtype : DType::kF32; }

inline Term EuclideanNorm(Term x) { return Sqrt(Sum(Square(x), AllAxes(x))); }

// log(1 + exp(-|x|)). Unlike with Abs, its gradient at 0 fits the side that `x > 0` chooses.
inline Term SoftTail(Term x) { return Log1p(Exp(Select(x > 0, -x, x))); }

inline Term LogProbabilities(Term scores, int64_t axis) {
  const Term shifted = scores - StopGradient(Reduce(scores, Combine::kMax, {axis}, true));
  return shifted - Log(Sum(Exp(shifted), {axis}, true));
}

// Defines TYPE_grad with the attributes of TYPE, where Paddle hands it too little to derive it.
inline Schema& DefineGradientOp(Schema& forward, std::string_view inputs, std::string_view outputs,
                                BodyRule body) {
  const std::string_view type = forward.Differentiable().type.str();
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In(inputs)
      .Out(outputs)
      .Body(std::move(body));
}

}  // namespace oarlock::elementwise
