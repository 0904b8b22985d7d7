// Ops that move the elements of images between channels, pixels and frames.
#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

bool IsChannelsLast(const OpView& op) { return op.String("data_format") == "NHWC"; }

// The length of an axis of an image, divided.
Size Part(Term x, int axis, int64_t divisor) {
  Require(x.rank() == 4, "the operand is ", x.type(), ", but must have rank 4");
  Require(divisor > 0 && divisor < INT32_MAX, "the factor is ", divisor);
  Require(!IsKnown(x.dim(axis)) || x.dim(axis) % divisor == 0, "axis ", axis, " of ", x.type(),
          " is no multiple of ", divisor);
  return Length(x, axis) / divisor;
}

Term ChannelsToPixels(const OpTerms& op, Term x, int64_t r) {
  Require(r > 0 && r < INT32_MAX, "the factor is ", r);
  const bool last = IsChannelsLast(op);
  const Size c = Part(x, last ? 3 : 1, r * r);
  const Shape d = ShapeOf(x);
  const Term split = ReshapeAxes(x, last ? 3 : 1, last ? 4 : 2, {c, r, r});
  return Reshape(Transpose(split, {0, 1, 4, 2, 5, 3}),
                 last ? Shape{d[0], d[1] * r, d[2] * r, c} : Shape{d[0], c, d[2] * r, d[3] * r});
}

Term PixelsToChannels(const OpTerms& op, Term x, int64_t r) {
  const int first = IsChannelsLast(op) ? 1 : 2;
  const Size h = Part(x, first, r);
  const Size w = Part(x, first + 1, r);
  const Size c = Length(x, first == 1 ? 3 : 1) * r * r;
  const Term moved = Transpose(ReshapeAxes(x, first, first + 2, {h, r, w, r}), {0, 1, 3, 5, 2, 4});
  return ReshapeAxes(moved, 1, 6, first == 1 ? Shape{h, w, c} : Shape{c, h, w});
}

// The gradient of each is the other.
void DefinePixelShuffle(std::string_view type, std::string_view factor,
                        decltype(&ChannelsToPixels) forward, decltype(forward) backward) {
  Define(type)
      .In("X")
      .Out("Out")
      .Attr(factor, 1)
      .Attr("data_format", "NCHW")
      .Differentiable()
      .Body([=](BodyContext& op) { op.Set("Out", forward(op, op.In("X"), op.Int(factor))); });
  DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Body([=](BodyContext& op) {
        op.Set("X@GRAD", backward(op, op.In("Out@GRAD"), op.Int(factor)));
      });
}

Term Dealt(Term x, int axis, int64_t groups) {
  const Term split = ReshapeAxes(x, axis, axis + 1, {groups, Part(x, axis, groups)});
  return Reshape(SwapAxes(split, axis, axis + 1), ShapeOf(x));
}

// A share of the channels comes from the frame before, and as many from the frame after.
Term TemporalShift(const OpTerms& op, Term x) {
  const int64_t frames = op.Int("seg_num");
  const double ratio = op.Float("shift_ratio");
  Require(ratio >= 0 && ratio <= 0.5, "shift_ratio is ", ratio, ", but must be from 0 to 0.5");
  const Term clips = ReshapeAxes(x, 0, 1, {Part(x, 0, frames), frames});
  const Term padded = PadAxis(clips, 1, 1, 1);
  const int axis = IsChannelsLast(op) ? 4 : 2;
  const auto below = [&](double share) {
    const Term count = Full(op, Length(clips, axis), DType::kF32) * share;
    const Term test = Iota(op, {Length(clips, axis)}) < Convert(count, DType::kI64);
    return BroadcastTo(test, ShapeOf(clips), {axis});
  };
  return Reshape(Select(below(ratio), SliceAxis(padded, 1, 0, frames),
                        Select(below(2 * ratio), SliceAxis(padded, 1, 2, frames), clips)),
                 ShapeOf(x));
}

}  // namespace

OARLOCK_SCHEMAS {
  DefinePixelShuffle("pixel_shuffle", "upscale_factor", ChannelsToPixels, PixelsToChannels);
  DefinePixelShuffle("pixel_unshuffle", "downscale_factor", PixelsToChannels, ChannelsToPixels);
  DefineLinear(
      Define("channel_shuffle")
          .In("X")
          .Out("Out")
          .RequiredAttr("groups", AttrKind::kInt)
          .Attr("data_format", "NCHW"),
      [](const OpTerms& op, Term x) {
        return Dealt(x, IsChannelsLast(op) ? 3 : 1, op.Int("groups"));
      },
      "");
  DefineLinear(
      Define("shuffle_channel").In("X").Out("Out").Attr("group", 1),
      [](const OpTerms& op, Term x) { return Dealt(x, 1, op.Int("group")); }, "");
  DefineLinear(Define("temporal_shift")
                   .In("X")
                   .Out("Out")
                   .RequiredAttr("seg_num", AttrKind::kInt)
                   .Attr("shift_ratio", 0.25)
                   .Attr("data_format", "NCHW"),
               TemporalShift, "");
}

}  // namespace oarlock::tensor_ops
