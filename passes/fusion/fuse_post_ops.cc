// Moves what follows a packed convolution or an fc into it, where the sums are still in registers:
//
//   activation(op(x) + bias + residual) -> op(x, bias, residual) {activation}
//
// The kernels add in that order, so only additions that come in that order move.
#include <algorithm>

#include "ops/fused/packed.h"
#include "ops/paddle/elementwise.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

Pattern Linear(std::string_view types = "packed_conv2d packed_conv2d_transpose packed_fc fc") {
  return m::Op(types).AnyInputs().Attr("activation_type", "").AnyAttrs().Element(DType::kF32);
}

// The same op with a fresh result, in a form that can take more.
OpSpec Extended(const Op& op) {
  OpSpec spec(op);
  if (op.Is("fc")) spec.type = "packed_fc";
  spec.outputs.front().results = {{}};
  return spec;
}

// The elements of a constant that `add` spreads along the last axis of `sum`, one for each channel.
std::optional<std::vector<double>> PerChannel(const Op& add, const Tensor& constant, Type sum) {
  const absl::StatusOr<Dims> dims =
      elementwise::AlignDims(constant.dims(), add.attrs().Int("axis"), sum.rank());
  if (!dims.ok() || !sum.ranked() || !IsKnown(sum.dim(-1)) || dims->back() != constant.size())
    return std::nullopt;
  std::vector<double> values = constant.ToDoubles();
  if (values.size() == 1) values.resize(sum.dim(-1), double{values[0]});
  if (std::ssize(values) != sum.dim(-1)) return std::nullopt;
  return values;
}

Rule Bias() {
  const Pattern linear = Linear("packed_conv2d packed_conv2d_transpose packed_fc");
  const Pattern bias = m::Constant().Element(DType::kF32);
  return {"bias", m::Op("elementwise_add", {linear, bias}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& op = match.op(linear);
            auto values = PerChannel(match.root(), match.tensor(bias), match[linear].type());
            if (!values)
              return rewriter.Decline(match[bias].name(), " is not one number per channel");
            if (op.Input("Bias") || op.Input("Residual")) return false;
            const std::array<const Value*, 1> sources = {&match[bias]};
            Value* terms = rewriter.CreateWeight(
                Tensor::FromDoubles(DType::kF32, Dims{std::ssize(*values)}, *values), sources);
            return terms && rewriter.Replace(match.root(), Extended(op).In("Bias", terms));
          }};
}

Rule Residual() {
  const Pattern linear = Linear("packed_conv2d packed_fc fc");
  const Pattern other = m::Any();
  return {"residual", m::Op("elementwise_add", {linear, other}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& op = match.op(linear);
            const Type type = match[linear].type();
            if (op.Input("Residual") || &match[other] == &match[linear]) return false;
            if (!match[other].type().dense() || match[other].type().dtype() != type.dtype() ||
                !type.ranked()) {
              return rewriter.Decline(match[other].name(), " may have another shape");
            }
            if (!rewriter.RequireEqual(match[other].type().dims(), type.dims())) return false;
            if (op.Is("packed_conv2d")) {
              const absl::StatusOr<Window> window = PackedWindow(OpView(op));
              if (!window.ok() || IsDepthwise(*window)) {
                return rewriter.Decline("the depthwise kernel adds no residual");
              }
            }
            return rewriter.Replace(match.root(), Extended(op).In("Residual", &match[other]));
          }};
}

Rule Activation() {
  const Pattern linear = Linear();
  return {"activation", m::Op("relu relu6 hard_swish hard_sigmoid", {linear}).AnyAttrs(),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& activation = match.root();
            OpSpec spec = Extended(match.op(linear));
            spec.Attr("activation_type", activation.type().str());
            if (activation.Is("hard_sigmoid")) {
              for (const char* name : {"slope", "offset"})
                spec.Attr(name, activation.attrs().Float(name));
            }
            return rewriter.Replace(match.root(), spec);
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("fuse-post-ops",
             "Moves biases, residuals and activations into packed convolutions and fc")
      .DefaultGoal(Goal::kRun)
      .Add(Bias())
      .Add(Residual())
      .Add(Activation());
}

}  // namespace oarlock::tuning
