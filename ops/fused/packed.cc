// Ops that the tuning passes make, which only Oarlock runs. Images are channels-last. The bodies
// are in stock ops, so that opening them once gives a program that Paddle runs.
#include "ops/fused/packed.h"

#include <algorithm>

#include "ops/paddle/layers.h"
#include "ops/paddle/matmul.h"

namespace oarlock {
namespace {

absl::Status CheckWeightScale(const OpView& op, std::string_view slot, Dim channels) {
  const Type scale = op.Input("WeightScale");
  const Type weight = op.Input(slot);
  OARLOCK_REQUIRE(bool{scale} == (weight.dtype() == DType::kI8), slot, " is ", weight,
                  ", and WeightScale goes with i8");
  OARLOCK_REQUIRE(!scale || (scale.dtype() == DType::kF32 && Equate(scale.size(), channels)),
                  "WeightScale is ", scale, ", but must have an f32 for each of ", channels,
                  " channels");
  return absl::OkStatus();
}

// These two give the floats that the op multiplies. `axis` is that of the weight's output channels.
Term WeightOf(BodyContext& op, std::string_view slot, int axis) {
  const Term weight = op.In(slot);
  if (const Term scale = op.In("WeightScale"))
    return op.Call("dequantize_linear", {weight, scale, scale}, {{"quant_axis", axis}});
  const DType dtype = op.In("Input").dtype();
  return weight.dtype() == dtype
             ? weight
             : op.Call("cast", {weight}, {{"out_dtype", static_cast<int>(dtype)}});
}

Term InputOf(BodyContext& op) {
  const Term x = op.In("Input");
  if (op.Float("input_scale") == 0) return x;
  const Term scale = op.Call("fill_constant", {},
                             {{"shape", Dims{1}},
                              {"dtype", static_cast<int>(x.dtype())},
                              {"value", op.Float("input_scale")}});
  const AttrList attrs = {{"quant_axis", -1}, {"round_type", op.Int("round_type")}};
  return op.Call("dequantize_linear",
                 {op.Call("quantize_linear", {x, scale, scale}, attrs), scale, scale}, attrs);
}

// The weight may have a half type, or be i8 as dequantize_linear takes it. With an `input_scale`,
// the input is rounded as quantize_linear does it. `rectified` only tells the kernel to expect
// no negative input.
Schema& WithNarrowWeight(Schema& schema) {
  return schema.In("WeightScale?")
      .Attr("input_scale", 0.0)
      .Attr("round_type", 0)
      .Attr("rectified", false);
}

absl::Status InferPackedConv(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PackedWindow(op));
  const bool transposed = IsTransposed(op);
  OARLOCK_REQUIRE(!transposed || TilesTheImage(window),
                  "needs one group, no padding, and strides equal to the filter's size");
  OARLOCK_REQUIRE(transposed || !op.Bool("winograd") || SuitsWinograd(window),
                  "winograd needs one group, a 3 x 3 filter and unit steps");
  const Type result =
      op.Input("Input").WithDims(transposed ? window.InputDims() : window.OutputDims());
  const Type bias = op.Input("Bias");
  const Type residual = op.Input("Residual");
  OARLOCK_REQUIRE(!bias || MayEqual(bias.size(), result.dim(3)), "Bias ", bias,
                  " does not fit the result ", result);
  OARLOCK_REQUIRE(!residual || Equate(residual.dims(), result.dims()), "Residual ", residual,
                  " does not fit the result ", result);
  op.Set("Output", result);
  return transposed ? absl::OkStatus() : CheckWeightScale(op, "Filter", result.dim(3));
}

absl::Status InferShuffle(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.rank() > 0, "X must have an axis of channels");
  for (const Type other : op.Inputs("X")) {
    OARLOCK_REQUIRE(
        other.dtype() == x.dtype() && other.rank() == x.rank() && Equate(other.dims(), x.dims()),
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
  dims.back() = (OfDim(channels) / parts).dim();
  for (int i = 0; i < parts; ++i) op.Set("Out", i, x.WithDims(dims));
  return absl::OkStatus();
}

void PackedConv(BodyContext& op) {
  const char* type = IsTransposed(op)                         ? "conv2d_transpose"
                     : IsDepthwise(OrRaise(PackedWindow(op))) ? "depthwise_conv2d"
                                                              : "conv2d";
  Term x = IsTransposed(op) ? op.In("Input") : InputOf(op);
  if (!IsTransposed(op) && op.Bool("input_channels_first"))
    x = op.Call("transpose2", {x}, {{"axis", Dims{0, 2, 3, 1}}});
  const Term filter = IsTransposed(op) ? op.In("Filter") : WeightOf(op, "Filter", 0);
  Term y = layers::PlusBias(op.Call(type, {x, filter}, AttrsFor(type, op)), op.In("Bias"));
  if (op.Has("Residual")) y = op.Call("elementwise_add", {y, op.In("Residual")});
  op.Set("Output", layers::Activated(op, y));
}

void PackedFc(BodyContext& op) {
  Term weight = WeightOf(op, "W", op.Bool("transposed") ? 0 : 1);
  if (op.Bool("transposed")) weight = op.Call("transpose2", {weight}, {{"axis", Dims{1, 0}}});
  op.Set("Out", layers::FullyConnected(op, InputOf(op), weight));
}

void Shuffle(BodyContext& op) {
  Term x = op.emitter().Emit("concat", {{"X", op.Ins("X")}}, {{"axis", -1}}).main();
  const Dim channels = x.dim(-1);
  const int64_t groups = op.Int("groups");
  const auto split = [&](int64_t parts) {
    OpSpec spec("split");
    spec.In("X", x.get()).Out("Out", std::vector<OpSpec::Result>(parts));
    spec.Attr("axis", x.rank() - 1).Attr("num", static_cast<int>(parts));
    return parts == 1 ? Terms{x} : op.emitter().Emit(spec).List("Out");
  };
  const int last = x.rank() - 1;
  const auto with_channels = [&](Dims shape) {
    shape.insert(shape.begin(), last, 0);
    return op.Call("reshape2", {x}, {{"shape", shape}});
  };
  if (channels > 0) {
    x = with_channels({groups, channels / groups});
    Dims order = AllAxes(x);
    std::swap(order[last], order.back());
    x = op.Call("transpose2", {x}, {{"axis", order}});
    x = with_channels({channels});
  } else {
    Require(groups <= 1024, "an open number of channels may have at most 1024 groups");
    // A reshape could not work out its -1 if the tensor is empty.
    x = op.Call("stack", split(groups), {{"axis", last + 1}});
    x = op.Call("flatten_contiguous_range", {x}, {{"start_axis", last}, {"stop_axis", last + 1}});
  }
  op.SetAll("Out", split(op.OutputCount("Out")));
}

void FcGradients(BodyContext& op) {
  const Term x = op.In("Input");
  const Term w = op.In("W");
  const Term dy = op.In("Grad");
  Require(x.rank() >= 2 && w.rank() == 2 && dy.rank() == x.rank(),
          "W must be a matrix, and Input and Grad must have one rank of at least 2");
  OpSpec products("matmul_v2_grad");
  products.In("X", x.get()).In("Y", w.get()).In("Out@GRAD", dy.get()).Out("X@GRAD").Out("Y@GRAD");
  const Emitted both = op.emitter().Emit(products);
  op.Set("InputGrad", both.List("X@GRAD")[0]);
  op.Set("WGrad", both.List("Y@GRAD")[0]);
  Dims rows = AllAxes(dy);
  rows.pop_back();
  op.Set("BiasGrad", op.Call("reduce_sum", {dy}, {{"dim", rows}}));
}

// The activation is "", relu, relu6, hard_swish, or hard_sigmoid with `slope` and `offset`.
Schema& DefinePackedConv(std::string_view type) {
  return layers::DefineConvolution(type, 2)
      .In("Bias?")
      .Attr("padding_algorithm", "EXPLICIT")
      .Attr("data_format", "NHWC")
      .Attr("activation_type", "")
      .Attr("slope", 0.2)
      .Attr("offset", 0.5)
      .Infer(InferPackedConv)
      .Body(PackedConv)
      .Is(Trait::kOarlockOnly);
}

}  // namespace

absl::StatusOr<Window> PackedWindow(const OpView& op) {
  Type input = op.Input("Input");
  OARLOCK_REQUIRE(input.rank() == 4 && op.String("data_format") == "NHWC",
                  "needs an input of rank 4 and the data_format NHWC");
  if (IsTransposed(op)) return TransposedConvWindow(op, input);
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

bool GainsFromWinograd(const Window& window) {
  // The weights grow fourfold, and with fewer tiles reading them takes longer than is saved.
  constexpr int64_t kMinTiles = 12;
  constexpr int64_t kMinPixelsPerTile = 9;
  if (!IsKnown(window.axes[1].output) || !IsKnown(window.axes[2].output)) return true;
  const int64_t tiles = (window.axes[1].output + 3) / 4 * ((window.axes[2].output + 3) / 4);
  return (!IsKnown(window.batch) || window.batch * tiles >= kMinTiles) &&
         window.output_pixels() >= tiles * kMinPixelsPerTile;
}

bool IsDepthwise(const Window& window) {
  return window.groups > 1 && window.groups == window.input_channels &&
         window.groups == window.output_channels;
}

OARLOCK_SCHEMAS {
  // activation(conv2d(Input, Filter) + Bias + Residual)
  WithNarrowWeight(DefinePackedConv("packed_conv2d").In("Residual?"))
      .Attr("input_channels_first", false)
      .Attr("winograd", false)
      .InPlace("Residual", "Output");
  // activation(conv2d_transpose(Input, Filter) + Bias), where the windows do not overlap.
  DefinePackedConv("packed_conv2d_transpose")
      .OptionalAttr("output_size", AttrKind::kInts)
      .OptionalAttr("output_padding", AttrKind::kInts);
  // activation(Input W + Bias + Residual)
  Schema& fc = WithNarrowWeight(layers::DefineFc("packed_fc").In("Residual?"));
  fc.Infer([infer = fc.infer](ShapeContext& op) {
      OARLOCK_RETURN_IF_ERROR(infer(op));
      return CheckWeightScale(op, "W", OrRaise(MatrixProductOf(op)).n);
    })
      .Body(PackedFc)
      .Attr("transposed", false)
      .Attr("slope", 0.2)
      .Attr("offset", 0.5)
      .InPlace("Residual", "Out")
      .Is(Trait::kOarlockOnly);
  // Of Input W + Bias, given the gradient of that.
  Define("fc_gradients")
      .In("Input W Grad")
      .Out("InputGrad WGrad BiasGrad")
      .Body(FcGradients)
      .Is(Trait::kMatrixProduct)
      .Is(Trait::kOarlockOnly);
  // Joins X along the last axis, views that as [groups, rest], transposes it and splits it evenly.
  Define("shuffle_channels")
      .In("X*")
      .Out("Out*")
      .Attr("groups", 2)
      .Infer(InferShuffle)
      .Body(Shuffle)
      .Is(Trait::kOarlockOnly);
}

}  // namespace oarlock
