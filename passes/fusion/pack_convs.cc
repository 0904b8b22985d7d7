// Turns channels-last f32 convolutions with constant filters into ops that lay their weights out
// once, and that fuse-post-ops can extend.
#include <algorithm>
#include <cmath>

#include "ops/fused/packed.h"
#include "ops/fused/stored_weight.h"
#include "passes/layout/images.h"
#include "passes/pass.h"

namespace oarlock::tuning {
namespace {

Pattern Convolution(std::string_view types, const Pattern& input, bool stored = false) {
  const Pattern filter =
      m::Any().Element(DType::kF32).Where("a constant weight", [=](const Value& v) {
        return ConstantWeight(v) || (stored && StoredWeightOf(v));
      });
  return m::Op(types, {input.Rank(4).Element(DType::kF32), filter})
      .Attr("data_format", "NHWC")
      .AnyAttrs();
}

// The convolution's own kernel refuses these by name.
bool HasOneDnnFusion(const Op& conv) {
  const AttrReader attrs(conv.stored_attrs(), nullptr);
  return !attrs.String("fuse_activation").empty() || attrs.Bool("fuse_relu") ||
         attrs.Bool("fuse_brelu") || attrs.Bool("fuse_relu_before_depthwise_conv");
}

// The packed kernel multiplies padding too, and 0 times infinity is NaN.
bool IsFinite(const Value& filter) {
  const std::optional<StoredWeight> stored = StoredWeightOf(filter);
  const Tensor& floats = *ConstantWeight(!stored          ? filter
                                         : stored->scales ? *stored->scales
                                                          : *stored->elements);
  const Tensor aligned =
      floats.dtype() == DType::kF32 ? floats.Aligned() : floats.Cast(DType::kF32);
  bool finite = true;
  for (const float weight :
       std::span(reinterpret_cast<const float*>(aligned.data()), aligned.size()))
    finite &= std::isfinite(weight);
  return finite;
}

Rule PackConv() {
  const Pattern input = m::Any();
  return {"pack-conv", Convolution("conv2d depthwise_conv2d", input, /*stored=*/true),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& conv = match.root();
            if (HasOneDnnFusion(conv)) return rewriter.Decline("it has a fusion of Paddle's");
            const bool pads = conv.attrs().String("padding_algorithm") == "SAME" ||
                              std::ranges::any_of(conv.attrs().Ints("paddings"), std::identity());
            if (pads && !IsFinite(*conv.Input("Filter")))
              return rewriter.Decline("its filter is not finite");
            OpSpec spec("packed_conv2d");
            spec.In("Input", &match[input]).In("Filter", conv.Input("Filter"));
            for (const char* name :
                 {"strides", "paddings", "padding_algorithm", "dilations", "groups"}) {
              spec.Attr(name, *conv.attrs().Find(name));
            }
            Value* planes = TransposedFrom(match[input], kToChannelsLast);
            const Dim channels = match[input].type().dim(3);
            if (planes && IsKnown(channels) && channels <= kMaxPlanes) {
              spec.In("Input", planes).Attr("input_channels_first", true);
            }
            return rewriter.Replace(match.root(), spec);
          }};
}

Rule PackTransposedConv() {
  const Pattern input = m::Any();
  return {"pack-transposed-conv", Convolution("conv2d_transpose", input),
          [=](const Match& match, Rewriter& rewriter) {
            const Op& conv = match.root();
            const absl::StatusOr<Window> window =
                TransposedConvWindow(OpView(conv), match[input].type());
            if (!window.ok() || !TilesTheImage(*window))
              return rewriter.Decline("its windows may overlap or leave gaps");
            for (const WindowAxis& axis : window->axes) {
              if (!rewriter.RequireEqual(axis.input, Product(Dims{axis.output, axis.stride})))
                return false;
            }
            if (HasOneDnnFusion(conv)) return rewriter.Decline("it has a fusion of Paddle's");
            return rewriter.Replace(match.root(),
                                    OpSpec("packed_conv2d_transpose")
                                        .In("Input", &match[input])
                                        .In("Filter", conv.Input("Filter"))
                                        .Attr("strides", conv.attrs().Ints("strides")));
          }};
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("pack-convs", "Has channels-last convolutions lay out their constant filters once")
      .DefaultGoal(Goal::kRun)
      .Add(PackConv())
      .Add(PackTransposedConv());
}

}  // namespace oarlock::tuning
