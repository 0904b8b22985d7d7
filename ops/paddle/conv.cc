// Convolutions: plain, transposed and deformable.
#include "ir/axis_rule.h"
#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

absl::StatusOr<Type> ConvResult(const OpView& op) {
  const Type input = op.Input("Input");
  OARLOCK_RETURN_IF_ERROR(CheckImageRank(op, "Input"));
  if (!IsTransposed(op)) {
    OARLOCK_ASSIGN_OR_RETURN(const Window window, ConvWindow(op, input));
    return input.WithDims(window.OutputDims());
  }
  OARLOCK_ASSIGN_OR_RETURN(const Window window, TransposedConvWindow(op, input));
  return input.WithDims(window.InputDims());
}

absl::Status InferConv(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type result, ConvResult(op));
  op.Set("Output", result);
  op.Set("Input@GRAD", op.Input("Input"));
  op.Set("Filter@GRAD", op.Input("Filter"));
  return CheckLike(op, "Output@GRAD", result);
}

void Convolve(BodyContext& op) {
  OrRaise(RefuseFusedActivation(op));
  const bool transposed = IsTransposed(op);
  const Window window =
      OrRaise((transposed ? TransposedConvWindow : ConvWindow)(op, op.Input("Input")));
  const Term x = MoveAxis(op.In("Input"), window.channels_last ? -1 : 1, 1);
  const Term filter = op.In("Filter");
  Shape before = {0, 0};
  Shape after = {0, 0};
  Dims strides;
  Dims dilations;
  for (int i = 0; i < window.rank; ++i) {
    const WindowAxis& axis = window.spatial(i);
    const Size length = Length(x, i + 2);
    const Size kernel = Length(filter, i + 2);
    const Padding padding = transposed ? PaddingOf(op, axis, length, kernel)
                                       : CoveringPadding(op, axis, length, kernel);
    before.push_back(padding.before);
    after.push_back(padding.after);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  Term y;
  if (transposed) {
    const Shape sizes = SizesFrom(op, "output_size");
    const Dims extra = op.Ints("output_padding");
    Shape shape = {Length(x, 0), Length(filter, 1) * window.groups};
    Shape padded = shape;
    for (int i = 0; i < window.rank; ++i) {
      const Size margins = before[i + 2] + after[i + 2];
      const Size reached =
          (Length(x, i + 2) - 1) * strides[i] + (Length(filter, i + 2) - 1) * dilations[i] + 1;
      shape.push_back(sizes.empty() ? reached - margins + (extra.empty() ? 0 : extra[i])
                                    : sizes[i]);
      padded.push_back(shape.back() + margins);
    }
    y = Slice(ConvInputGradient(x, filter, padded, strides, dilations, window.groups), before,
              shape);
  } else {
    y = Conv(Pad(x, 0, before, after), filter, strides, dilations, window.groups);
  }
  if (AddsBias(op)) y = y + Along(op.In("Bias"), y, 1);
  op.Set("Output", MoveAxis(y, 1, window.channels_last ? -1 : 1));
}

// Each tap reads the image at its usual place plus its own offset, and counts as much as its mask.
void ConvolveDeformably(BodyContext& op) {
  RequireShape(op, "Input", Dims(4, kDynamic));
  const Window window = OrRaise(ConvWindow(op, op.Input("Input")));
  const int64_t parts = op.Int("deformable_groups");
  const Term x = Wide(op.In("Input"));
  const Term filter = Wide(op.In("Filter"));
  Require(!window.channels_last && op.String("padding_algorithm").empty(),
          "it takes neither data_format nor padding_algorithm");
  Require(parts > 0 && (!IsKnown(x.dim(1)) || x.dim(1) % parts == 0), "cannot divide ", x.dim(1),
          " channels into ", parts, " deformable groups");
  const Size taps = Length(filter, 2) * Length(filter, 3);
  Dims dims = window.OutputDims();
  for (const auto& [slot, per_tap] : {std::pair("Offset", 2), std::pair("Mask", 1)}) {
    dims[1] = taps.known() ? (taps * parts * per_tap).number() : kDynamic;
    RequireShape(op, slot, dims);
  }
  const Size batch = Length(x, 0);
  const Shape pixels = ShapeOf(op.In("Offset"), 2, 4);
  const Shape points = Joined({{batch * parts}, ShapeOf(filter, 2, 4), pixels});
  const Term offsets = Reshape(Wide(op.In("Offset")), Joined({{batch * parts, taps, 2}, pixels}));
  Terms positions;
  for (int i = 0; i < 2; ++i) {
    const WindowAxis& axis = window.spatial(i);
    const Term usual = Iota(op, points, 1 + i) * axis.dilation +
                       Iota(op, points, 3 + i) * axis.stride - axis.pad_before;
    positions.push_back(Convert(usual, x.dtype()) + Reshape(Pick(offsets, 2, i), points));
  }
  Term samples = Sample(ReshapeAxes(x, 0, 2, {batch * parts, Length(x, 1) / parts}), positions);
  if (op.Has("Mask")) samples = samples * Unsqueeze(Reshape(Wide(op.In("Mask")), points), 1);
  const Size depth = Length(filter, 1) * taps;
  const Term y = Dot(Reshape(filter, {window.groups, Length(filter, 0) / window.groups, depth}),
                     Reshape(samples, {batch, window.groups, depth, Count(pixels)}));
  op.Set("Output",
         Convert(Reshape(y, Joined({{batch, Length(filter, 0)}, pixels})), op.In("Input").dtype()));
}

constexpr AxisRule kConvAxes = {.carried = "Input Output",
                                .unmoved = "Filter",
                                .format_attr = "data_format",
                                .faster_channels_last = true};

void DefineConv(const std::string& type, int rank) {
  using enum AttrKind;
  const bool transposed = type.ends_with("transpose");
  // Programs that Paddle's oneDNN passes rewrote have a Bias and ResidualData; see AddsBias.
  Schema& conv = DefineConvolution(type, rank)
                     .In(transposed ? "Bias?" : "Bias? ResidualData?")
                     .Attr("padding_algorithm", "EXPLICIT")
                     .Attr("data_format", rank == 3 && !transposed ? "NCDHW" : "NCHW")
                     .OptionalAttr("fuse_activation", kString)
                     .Infer(InferConv)
                     .Body(Convolve)
                     .Axes(kConvAxes)
                     .Differentiable();
  for (const char* flag :
       {"use_mkldnn", "fuse_relu", "fuse_brelu", "fuse_relu_before_depthwise_conv"})
    conv.OptionalAttr(flag, kBool);
  if (transposed) conv.Attr("output_padding", kInts).Attr("output_size", kInts);
  DefineWithAttrsOf(type + "_grad", type)
      .In("Input Filter Bias? ResidualData? Output@GRAD")
      .Out("Input@GRAD Filter@GRAD Bias@GRAD?")
      .Mark("Filter", SlotRole::kFilter)
      .Infer(InferConv)
      .Body(DerivedGradient)
      .Axes(kConvAxes);
}

}  // namespace

Schema& DefineConvolution(std::string_view type, int rank, std::string_view inputs) {
  return Define(type)
      .In(inputs)
      .Out("Output")
      .Mark("Filter", SlotRole::kFilter)
      .Attr("strides", Dims(rank, 1))
      .Attr("paddings", Dims(rank, 0))
      .Attr("dilations", Dims(rank, 1))
      .Attr("groups", 1);
}

OARLOCK_SCHEMAS {
  for (const std::string suffix : {"", "_transpose"}) {
    DefineConv("conv2d" + suffix, 2);
    DefineConv("depthwise_conv2d" + suffix, 2);
    DefineConv("conv3d" + suffix, 3);
  }
  for (const auto& [type, inputs] : {std::pair("deformable_conv", "Input Offset Filter Mask"),
                                     std::pair("deformable_conv_v1", "Input Offset Filter")}) {
    DefineDerivedGradient(DefineConvolution(type, 2, inputs)
                              .Takes(inputs, kReals)
                              .Attr("deformable_groups", 1)
                              .Attr("im2col_step", 64)
                              .OptionalAttr("padding_algorithm", AttrKind::kString)
                              .Body(ConvolveDeformably),
                          inputs, "Output");
  }
}

}  // namespace oarlock::layers
