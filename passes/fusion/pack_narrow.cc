// Has packed ops take their weights as they are stored, and multiply in int8 where the input is
// quantised too.
#include <cmath>

#include "ops/fused/packed.h"
#include "ops/fused/stored_weight.h"
#include "ops/paddle/matmul.h"
#include "ops/paddle/quantize.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

OpSpec WithFreshResult(const Op& op) {
  OpSpec spec(op);
  spec.outputs.front().results = {{}};
  return spec;
}

bool TakeWeight(OpSpec spec, std::string_view slot, const StoredWeight& weight, int axis,
                const Match& match, Rewriter& rewriter) {
  spec.In(slot, weight.elements);
  if (weight.scales) {
    const Tensor scales = Tensor::FromDoubles(DType::kF32, Dims{weight.elements->type().dim(axis)},
                                              ConstantWeight(*weight.scales)->ToDoubles());
    Value* each = weight.axis == axis ? weight.scales : rewriter.CreateWeight(scales, {});
    if (!each) return rewriter.Decline("its block cannot take a new weight");
    spec.In("WeightScale", each);
  }
  return rewriter.Replace(match.root(), spec);
}

bool TakeFilter(const Match& match, Rewriter& rewriter) {
  const std::optional<StoredWeight> filter = StoredWeightOf(*match.root().Input("Filter"));
  return filter && filter->axis <= 0 &&
         TakeWeight(WithFreshResult(match.root()), "Filter", *filter, 0, match, rewriter);
}

bool TakeMatrix(const Match& match, Rewriter& rewriter) {
  const Op& op = match.root();
  const Use& use = op.Inputs(op.Is("fc") ? "W" : "Y")[0];
  const std::optional<StoredWeight> matrix = StoredWeightOf(*use.get());
  if (!matrix || !TakesStored(use, *matrix) || !match.result().type().ranked()) return false;
  OpSpec spec = op.Is("fc") ? WithFreshResult(op) : OpSpec("fc").In("Input", op.Input("X"));
  spec.type = "packed_fc";
  const int axis = WeightAxis(use);
  spec.Attr("in_num_col_dims", match.result().type().rank() - 1).Attr("transposed", axis == 0);
  return TakeWeight(spec, "W", *matrix, axis, match, rewriter);
}

// The one constant scale of an op that rounds to int8, restores from it, or both; otherwise 0.
double ScaleOf(const Op& op, bool rounds, bool restores) {
  const elementwise::Quantization steps((OpView(op)));
  if (steps.measures || steps.rounds != rounds || steps.restores != restores ||
      steps.levels != 127 || steps.axis >= 0 || steps.scale.empty())
    return 0;
  const Tensor* scale = ConstantWeight(*op.Input(steps.scale));
  return scale && scale->size() == 1 ? scale->ToDoubles()[0] : 0;
}

bool IsRectified(const Value& value) {
  const Op* op = value.op();
  if (!op || !op->Input("X")) return false;
  const bool keeps_signs = op->Is("pool2d") || op->Is("transpose");
  return op->Is("relu") || op->Is("relu6") || (keeps_signs && IsRectified(*op->Input("X")));
}

Rule TakeInput() {
  const Pattern x = m::Any().Element(DType::kF32);
  const auto of = [](std::string_view types, const Pattern& operand) {
    return m::Op(types, {operand}).AnyInputs().AnyAttrs().Shared();
  };
  const Pattern integers = of("quantize_linear", x);
  const Pattern rounded = m::Either({of("dequantize_linear", integers),
                                     of("fake_quantize_dequantize_moving_average_abs_max", x)});
  return {"integers", of("packed_conv2d packed_fc", rounded).Attr("input_scale", 0.0),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& op = match.root();
            if (!op.Input("WeightScale")) return rewriter.Decline("its weight is not i8");
            if (op.Is("packed_conv2d")) {
              const absl::StatusOr<Window> window = PackedWindow(OpView(op));
              if (!window.ok() || IsDepthwise(*window) || op.attrs().Bool("input_channels_first"))
                return rewriter.Decline("it is faster in f32");
            }
            const bool pair = match.Find(integers) != nullptr;
            const Op& rounding = match.op(pair ? integers : rounded);
            const double scale = ScaleOf(rounding, true, !pair);
            if (!(scale > 1e-30) || std::isinf(scale) ||
                (pair && scale != ScaleOf(match.op(rounded), false, true)))
              return rewriter.Decline("its input is not quantised to 8 bits by one constant scale");
            OpSpec spec = WithFreshResult(op);
            spec.In("Input", &match[x])
                .Attr("input_scale", scale)
                .Attr("rectified", IsRectified(match[x]));
            spec.Attr("round_type", rounding.attrs().Int("round_type"));
            return rewriter.Replace(match.root(), spec);
          }};
}

}  // namespace

OARLOCK_PASSES {
  const auto any = [](std::string_view types) { return m::Op(types).AnyInputs().AnyAttrs(); };
  DefinePass("pack-narrow", "Has packed ops keep half and int8 weights small, and multiply in int8")
      .DefaultGoal(Goal::kRun)
      .Add({"filter", any("packed_conv2d"), TakeFilter})
      .Add({"matrix", any("matmul_v2 matmul mul fc"), TakeMatrix})
      .Add(TakeInput());
}

}  // namespace oarlock::tuning
