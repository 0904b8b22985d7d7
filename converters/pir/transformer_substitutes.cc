// The fused ops of transformers, as the plain ops that Paddle 2.6 runs and that passes fuse.
#include <numeric>

#include "converters/pir/lowering.h"

namespace oarlock::pir {
namespace {

// With one operand, its halves are the two.
Terms Halves(PirOp& op) { return op[1] ? Terms{op[0], op[1]} : Split(op[0], 2, op[0].rank() - 1); }

void SwiGlu(PirOp& op) {
  const Terms x = Halves(op);
  op.Give(0, Call("silu", {x[0]}) * x[1]);
}

void SwiGluGrad(PirOp& op) {
  const Terms x = Halves(op);
  const Term gate = Call("silu", {x[0]});
  const Term of_y = op[2] * gate;
  const Term of_x =
      Emit("silu_grad", {{"X", {x[0]}}, {"Out", {gate}}, {"Out@GRAD", {op[2] * x[1]}}}, {},
           {"X@GRAD"})["X@GRAD"];
  if (!op[1]) return op.Give(0, Call("concat", {of_x, of_y}, {{"axis", -1}}));
  op.Give(0, of_x);
  op.Give(1, of_y);
}

// As Paddle 3.3 has it. It computes in f32 at least.
void RmsNorm(PirOp& op) {
  const DType wide = op[0].dtype() == DType::kF64 ? DType::kF64 : DType::kF32;
  Dims axes(std::max<size_t>(op.Ints("normalized_shape").size(), 1));
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  const Term x = Cast(op[0], wide);
  const Term mean = Reduce("reduce_mean", Call("square", {x}), axes, true);
  const Term factor = Call("rsqrt", {Scale(mean, 1, op.Number("epsilon", 1e-5))});
  const Term y = x * factor;
  op.Give(0, Cast(op[1] ? y * Cast(op[1], wide) : y, op[0].dtype()));
  if (const Value* factors = op.from.Output(kResults, 1); factors && factors->HasUses())
    op.Give(1, Call("squeeze2", {factor}, {{"axes", axes}}));
}

constexpr Substitute kSubstitutes[] = {
    {"rms_norm", "T?", RmsNorm},
    {"swiglu", "T?", SwiGlu},
    {"swiglu_grad", "T?T", SwiGluGrad},
};

}  // namespace

std::span<const Substitute> TransformerSubstitutes() { return kSubstitutes; }

}  // namespace oarlock::pir
