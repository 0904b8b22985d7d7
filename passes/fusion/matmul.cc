// What a matrix product can take in without new weights: a factor, a bias and a relu.
#include "ops/paddle/matmul.h"

#include <algorithm>
#include <cmath>

#include "ir/dims.h"
#include "ops/paddle/scale.h"
#include "passes/fusion/arithmetic.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// scale(x y) becomes `matmul` with alpha. The scale of an operand stays where it is, since it may
// be what keeps the product from overflowing.
Rule Alpha() {
  const Pattern x = m::F32();
  const Pattern y = m::F32();
  const Pattern inner = m::Op("matmul_v2 matmul", {x, y}).AnyAttrs();
  const Pattern source = m::Op("scale", {inner}).AnyAttrs("scale bias_after_scale");
  return {"matmul_alpha", source, [=](const Match& match, Rewriter& rewriter) {
            const Op& old = match.op(inner);
            const Type left = match[x].type();
            const Type right = match[y].type();
            if (left.rank() < 2 || right.rank() < 2) return false;
            const absl::StatusOr<MatrixProduct> shape = MatrixProductOf(OpView(old));
            if (!shape.ok()) return false;
            if (old.Is("matmul_v2") && right.rank() != 2 &&
                (left.rank() != right.rank() || !MustEqual(shape->x_batch, shape->y_batch)))
              return rewriter.Decline("matmul does not broadcast, and the batches may differ");
            if (old.Is("matmul_v2") && left.rank() > right.rank() && shape->transpose_x)
              return false;
            const double alpha = shape->alpha * match.root().attrs().Float("scale");
            if (!std::isnormal(static_cast<float>(alpha)))
              return rewriter.Decline("alpha would be ", alpha);
            return rewriter.Replace(match.root(), OpSpec("matmul")
                                                      .In("X", &match[x])
                                                      .In("Y", &match[y])
                                                      .Attr("transpose_X", shape->transpose_x)
                                                      .Attr("transpose_Y", shape->transpose_y)
                                                      .Attr("alpha", alpha));
          }};
}

Rule FullyConnected() {
  const Pattern x = m::F32();
  const Pattern weight = m::F32().Rank(2);
  const Pattern bias = m::F32();
  const Pattern mul = m::Op("mul", {x, weight}).AnyAttrs("x_num_col_dims");
  const Pattern product = m::Either({m::Op("matmul_v2 matmul", {x, weight}), mul});
  return {"fc", m::Op("elementwise_add", {product, bias}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const Type result = match[product].type();
            const Type terms = match[bias].type();
            if (match[x].type().rank() < 2 || result.rank() < 2 ||
                !match[weight].type().IsStatic() || !terms.IsStatic() || terms.rank() > 2 ||
                terms.size() != result.dim(-1) || &match[bias] == &match[product]) {
              return false;
            }
            const std::optional<Dims> dims = AlignedDims(match.root(), match[bias], match[product]);
            if (!dims || dims->back() != terms.size() || terms.rank() == 0)
              return rewriter.Decline(match[bias].name(), " does not go by column");
            return rewriter.Replace(match.root(), OpSpec("fc")
                                                      .In("Input", &match[x])
                                                      .In("W", &match[weight])
                                                      .In("Bias", &match[bias])
                                                      .Attr("in_num_col_dims", result.rank() - 1));
          }};
}

Rule FullyConnectedRelu() {
  // Without a bias, Paddle's fc skips the activation.
  const Pattern fc =
      m::Op("fc", {m::Any(), m::Any(), m::Any()}).AnyAttrs("in_num_col_dims padding_weights");
  return {"fc_relu", m::Op("relu", {fc}), [=](const Match& match, Rewriter& rewriter) {
            OpSpec spec(match.op(fc));
            spec.outputs.clear();
            return rewriter.Replace(match.root(), spec.Attr("activation_type", "relu"));
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-matmul-scale", "Moves a scale after a matrix product into its alpha")
      .Add(Alpha());
  DefinePass("fuse-fc", "Makes fc from a matrix product, a bias and perhaps a relu")
      .Add(FullyConnected())
      .Add(FullyConnectedRelu());
}

}  // namespace oarlock
