// The image ops that the tuning passes make, which only Oarlock runs. All are channels-last.
#include "ops/fused/packed.h"

#include <algorithm>

#include "ir/schema.h"

namespace oarlock {
namespace {

using Ints = std::vector<int64_t>;

absl::Status InferPackedConv(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PackedWindow(op));
  const bool transposed = op.type().ends_with("transpose");
  OARLOCK_REQUIRE(!transposed || TilesTheImage(window),
                  "needs one group, no padding, and strides equal to the filter's size");
  OARLOCK_REQUIRE(!op.Bool("winograd") || SuitsWinograd(window),
                  "winograd needs one group, a 3 x 3 filter and unit steps");
  const Type result =
      op.Input("Input").WithDims(transposed ? window.InputDims() : window.OutputDims());
  const Type bias = op.Input("Bias");
  const Type residual = op.Input("Residual");
  OARLOCK_REQUIRE(!bias || MayEqual(bias.size(), result.dim(3)), "Bias ", bias,
                  " does not fit the result ", result);
  OARLOCK_REQUIRE(!residual || MayEqual(residual.dims(), result.dims()), "Residual ", residual,
                  " does not fit the result ", result);
  op.Set("Output", result);
  return absl::OkStatus();
}

absl::Status InferShuffle(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.rank() > 0, "X must have an axis of channels");
  for (const Type other : op.Inputs("X")) {
    OARLOCK_REQUIRE(
        other.dtype() == x.dtype() && other.rank() == x.rank() && MayEqual(other.dims(), x.dims()),
        "X holds both ", x, " and ", other);
  }
  const Dim channels = Product(Dims{x.dim(-1), op.InputCount("X")});
  const int64_t groups = op.Int("groups");
  const int parts = op.OutputCount("Out");
  OARLOCK_REQUIRE(groups > 0 && parts > 0 &&
                      (!IsKnown(channels) || (channels % groups == 0 && channels % parts == 0)),
                  "cannot divide ", channels, " channels into ", groups, " groups and ", parts,
                  " results");
  Dims dims = x.dims();
  dims.back() = IsKnown(channels) ? channels / parts : kDynamic;
  for (int i = 0; i < parts; ++i) op.Set("Out", i, x.WithDims(dims));
  return absl::OkStatus();
}

// The activation is "", relu, relu6, hard_swish, or hard_sigmoid with `slope` and `offset`.
Schema& DefinePackedConv(std::string_view type) {
  return Define(type)
      .In("Input Filter Bias?")
      .Out("Output")
      .Attr("strides", Ints(2, 1))
      .Attr("paddings", Ints(2, 0))
      .Attr("padding_algorithm", "EXPLICIT")
      .Attr("dilations", Ints(2, 1))
      .Attr("groups", 1)
      .Attr("data_format", "NHWC")
      .Attr("activation_type", "")
      .Attr("slope", 0.2)
      .Attr("offset", 0.5)
      .Infer(InferPackedConv)
      .Is(Trait::kOarlockOnly);
}

}  // namespace

absl::StatusOr<Window> PackedWindow(const OpView& op) {
  Type input = op.Input("Input");
  OARLOCK_REQUIRE(input.rank() == 4 && op.String("data_format") == "NHWC",
                  "needs an input of rank 4 and the data_format NHWC");
  if (op.type().ends_with("transpose")) return TransposedConvWindow(op, input);
  if (op.Bool("input_channels_first")) {
    input = input.WithDims({input.dim(0), input.dim(2), input.dim(3), input.dim(1)});
  }
  return ConvWindow(op, input);
}

bool TilesTheImage(const Window& window) {
  return window.groups == 1 && std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
           return axis.kernel == axis.stride && axis.dilation == 1 && axis.pad_before == 0 &&
                  axis.pad_after == 0 &&
                  MayEqual(axis.input, Product(Dims{axis.output, axis.stride}));
         });
}

bool SuitsWinograd(const Window& window) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return window.groups == 1 && suits(window.axes[1]) && suits(window.axes[2]);
}

bool IsDepthwise(const Window& window) {
  return window.groups > 1 && window.groups == window.input_channels &&
         window.groups == window.output_channels;
}

OARLOCK_SCHEMAS {
  // activation(conv2d(Input, Filter) + Bias + Residual)
  DefinePackedConv("packed_conv2d")
      .In("Residual?")
      .Attr("input_channels_first", false)
      .Attr("winograd", false)
      .InPlace("Residual", "Output");
  // activation(conv2d_transpose(Input, Filter) + Bias), where the windows do not overlap.
  DefinePackedConv("packed_conv2d_transpose");
  // Joins X along the last axis, views that as [groups, rest], transposes it and splits it evenly.
  Define("shuffle_channels")
      .In("X*")
      .Out("Out*")
      .Attr("groups", 2)
      .Infer(InferShuffle)
      .Is(Trait::kOarlockOnly);
}

}  // namespace oarlock
