// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon) -> layer_norm(x), if the means are over the
// last axes. A factor and a term over those axes then become its Scale and Bias.
#include <algorithm>

#include "ir/dims.h"
#include "ops/paddle/scale.h"
#include "passes/fusion/arithmetic.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

// Paddle's layer_norm refuses more.
constexpr double kMaxEpsilon = 1e-3;

// The first of the axes, if they are the last ones; otherwise 0.
int FirstReducedAxis(const Op& mean, int rank) {
  Dims axes = mean.attrs().Ints("dim");
  for (Dim& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  const int first = rank - static_cast<int>(axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (axes[i] != first + i) return 0;
  }
  return axes.empty() ? 0 : first;
}

Pattern Mean(const Pattern& x) {
  return m::Op("reduce_mean", {x}).Attr("keep_dim", true).AnyAttrs("dim");
}

Rule Normalization() {
  const Pattern x = m::F32();
  const Pattern mean = Mean(x);
  const Pattern centred = m::Op("elementwise_sub", {x, mean});
  const Pattern variance = Mean(m::Power(centred, 2));
  const Pattern epsilon = m::Scalar();
  const Pattern shifted = m::Op("scale", {variance}).AnyAttrs("bias bias_after_scale");
  const Pattern padded = m::Either({m::Op("elementwise_add", {variance, epsilon}), shifted});
  const Pattern source = m::Either({m::Op("elementwise_div", {centred, m::Power(padded, 0.5)}),
                                    m::Mul(centred, m::Power(padded, -0.5))});
  return {
      "layer_norm", source, [=](const Match& match, Rewriter& rewriter) {
        const int rank = match[x].type().rank();
        const int axis = FirstReducedAxis(match.op(mean), rank);
        if (axis <= 0 || axis != FirstReducedAxis(match.op(variance), rank))
          return rewriter.Decline("the means are not both over the same last axes, short of all");
        const double value =
            match.Find(epsilon) ? match.scalar(epsilon) : ScaleAndBiasOf(match.attrs(shifted)).bias;
        if (!(value >= 0 && static_cast<float>(value) <= static_cast<float>(kMaxEpsilon)))
          return rewriter.Decline("epsilon is ", value, ", and Paddle takes 0 to ", kMaxEpsilon);
        return rewriter.Replace(match.root(), OpSpec("layer_norm")
                                                  .In("X", &match[x])
                                                  .Attr("begin_norm_axis", axis)
                                                  .Attr("epsilon", value));
      }};
}

Rule Absorb(Symbol name, std::string_view type, Symbol slot) {
  const Pattern norm = m::Op("layer_norm", {m::F32()}).AnyAttrs().AnyInputs();
  const Pattern operand = m::F32();
  return {name, m::Op(type, {norm, operand}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& old = match.op(norm);
            if (old.Input("Bias") || old.Input(slot.str()) || &match[operand] == &match[norm])
              return false;
            Dims wanted = match[norm].type().dims();
            const int64_t axis = old.attrs().Int("begin_norm_axis");
            if (axis < 0 || axis >= std::ssize(wanted) || !match[operand].type().IsStatic())
              return false;
            std::fill_n(wanted.begin(), axis, 1);
            if (AlignedDims(match.root(), match[operand], match[norm]) != wanted) return false;
            Value* flat = &match[operand];
            if (flat->type().rank() != 1) {
              const Tensor tensor = rewriter.Constant(*flat);
              const Value* source = flat;
              flat = tensor && source->home()->persistable()
                         ? rewriter.CreateWeight(tensor.Reshaped(Dims{tensor.size()}),
                                                 std::span(&source, 1))
                         : nullptr;
              if (!flat)
                return rewriter.Decline(source->name(),
                                        " has more than one axis, and is no constant weight");
            }
            OpSpec spec("layer_norm");
            spec.In("X", old.Input("X"))
                .Attr("begin_norm_axis", axis)
                .Attr("epsilon", old.attrs().Float("epsilon"));
            if (Value* scale = old.Input("Scale")) spec.In("Scale", scale);
            return rewriter.Replace(match.root(), spec.In(slot, flat));
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-layer-norm", "Makes layer_norm from its parts")
      .Add(Normalization())
      .Add(Absorb("layer_norm_scale", "elementwise_mul", "Scale"))
      .Add(Absorb("layer_norm_bias", "elementwise_add", "Bias"));
}

}  // namespace oarlock
