// Ops of object detectors that transform a fixed number of boxes, or pool what they cover. A box is
// its left, top, right and bottom.
#include "ops/paddle/layers.h"
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

using layers::Numbers;
using layers::RequireShape;

// Two of the numbers on the last axis, for x and y.
Term Pair(Term boxes, int index) { return SliceAxis(boxes, -1, 2 * index, 2); }

absl::StatusOr<Type> Coded(const OpView& op, Type target) {
  const DType dtype = target.dtype();
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "PriorBox", dtype, {kDynamic, 4}));
  const Dim priors = op.Input("PriorBox").dim(0);
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "PriorBoxVar", dtype, {priors, 4}));
  const size_t variances = op.Floats("variance").size();
  OARLOCK_REQUIRE(variances == 0 || variances == 4, "variance must have 4 elements, or none");
  const std::string_view code = op.String("code_type");
  if (code == "encode_center_size") {
    OARLOCK_RETURN_IF_ERROR(RequireType(op, "TargetBox", dtype, {kDynamic, 4}));
    return target.WithDims({target.dim(0), priors, 4});
  }
  OARLOCK_REQUIRE(code == "decode_center_size", "code_type '", code, "' is unknown");
  Dims dims = {kDynamic, kDynamic, 4};
  dims[op.Int("axis") == 0 ? 1 : 0] = priors;
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "TargetBox", dtype, dims));
  return target;
}

absl::StatusOr<Type> Clipped(const OpView& op, Type boxes) {
  OARLOCK_REQUIRE(boxes.rank() >= 2 && (!IsKnown(boxes.dim(-1)) || boxes.dim(-1) % 4 == 0),
                  "Input is ", boxes, ", but must have rows of boxes");
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ImInfo", boxes.dtype(), {kDynamic, 3}));
  return boxes;
}

absl::Status InferYoloBox(ShapeContext& op) {
  const int64_t numbers = std::ssize(op.Ints("anchors"));
  const int64_t classes = op.Int("class_num");
  OARLOCK_REQUIRE(numbers > 0 && numbers % 2 == 0, "anchors must be pairs of numbers");
  OARLOCK_REQUIRE(classes > 0 && classes < INT32_MAX, "class_num is ", classes);
  const Type x = op.Input("X");
  const Dim channels = numbers / 2 * (5 + classes + op.Bool("iou_aware"));
  OARLOCK_RETURN_IF_ERROR(
      RequireType(op, "X", x.dtype(), {kDynamic, channels, kDynamic, kDynamic}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ImgSize", DType::kI32, {x.dim(0), 2}));
  const Dim count = Product(Dims{numbers / 2, x.dim(2), x.dim(3)});
  op.Set("Boxes", x.WithDims({x.dim(0), count, 4}));
  op.Set("Scores", x.WithDims({x.dim(0), count, classes}));
  return absl::OkStatus();
}

// A code is the shift of the centre and the logarithm of the size, both relative to a prior box.
void BoxCoder(BodyContext& op) {
  const bool encodes = op.String("code_type") == "encode_center_size";
  const int extra = op.Bool("box_normalized") ? 0 : 1;
  const auto aligned = [&](Term x) { return encodes || op.Int("axis") == 0 ? x : Unsqueeze(x, 1); };
  const Term priors = aligned(op.In("PriorBox"));
  const Term size = Pair(priors, 1) - Pair(priors, 0) + extra;
  const Term centre = Pair(priors, 0) + size / 2;
  std::vector<double> listed = op.Floats("variance");
  listed.resize(4, 1);
  const Term variances = op.Has("PriorBoxVar") ? aligned(op.In("PriorBoxVar"))
                                               : Numbers(op, priors.dtype(), {4}, listed);
  if (encodes) {
    const Term boxes = Unsqueeze(op.In("TargetBox"), 1);
    const Term shift = ((Pair(boxes, 0) + Pair(boxes, 1)) / 2 - centre) / size;
    const Term growth = Log(Abs((Pair(boxes, 1) - Pair(boxes, 0) + extra) / size));
    return op.Set("OutputBox", Concat({shift, growth}, -1) / variances);
  }
  const Term codes = op.In("TargetBox") * variances;
  const Term middle = Pair(codes, 0) * size + centre;
  const Term half = Exp(Pair(codes, 1)) * size / 2;
  op.Set("OutputBox", Concat({middle - half, middle + half - extra}, -1));
}

// The channels of X are an overlap per anchor, if any, and then each anchor's shift, size,
// confidence and classes.
void YoloBox(BodyContext& op) {
  const Term x = op.In("X");
  const DType dtype = x.dtype();
  const int64_t anchors = std::ssize(op.Ints("anchors")) / 2;
  const int64_t classes = op.Int("class_num");
  const int64_t overlaps = op.Bool("iou_aware") ? anchors : 0;
  const auto logistic = [&](Term y) { return op.Call("sigmoid", {y}); };
  const auto channels = [&](int64_t first, int64_t count) {  // [batch, anchors, H, W, count]
    const Term part = SliceAxis(x, 1, first, anchors * count);
    return MoveAxis(ReshapeAxes(part, 1, 2, {anchors, count}), 2, -1);
  };
  const Term numbers = channels(overlaps, 5 + classes);
  Term confidence = logistic(SliceAxis(numbers, -1, 4, 1));
  if (overlaps > 0) {
    const double share = op.Float("iou_aware_factor");
    confidence = Pow(confidence, 1 - share) * Pow(logistic(channels(0, 1)), share);
  }
  const Shape map = ShapeOf(x, 2, 4);
  const Term image = ReshapeAxes(Reverse(Convert(op.In("ImgSize"), dtype), {1}), 1, 1, {1, 1, 1});
  const Term step = image / Stack({Full(op, map[1], dtype), Full(op, map[0], dtype)}, 0);
  const Term cell = Stack({Iota(op, map, 1, dtype), Iota(op, map, 0, dtype)}, -1);
  const double stretch = op.Float("scale_x_y");
  const Term centre = (cell + (logistic(Pair(numbers, 0)) * stretch - (stretch - 1) / 2)) * step;
  const Term half = Exp(Pair(numbers, 1)) *
                    Numbers(op, dtype, {anchors, 1, 1, 2}, op.Floats("anchors")) * step /
                    (op.Float("downsample_ratio") * 2);
  const Term boxes = op.Bool("clip_bbox")
                         ? Concat({Max(centre - half, 0), Min(centre + half, image - 1)}, -1)
                         : Concat({centre - half, centre + half}, -1);
  const auto if_confident = [&](Term y) {
    return ReshapeAxes(Select(confidence < op.Float("conf_thresh"), 0, y), 1, 4,
                       {Count(map) * anchors});
  };
  op.Set("Boxes", if_confident(boxes));
  op.Set("Scores", if_confident(confidence * logistic(SliceAxis(numbers, -1, 5, classes))));
}

// The intersection over the union, of each box of X with each of Y.
void Overlaps(BodyContext& op) {
  for (const char* slot : {"X", "Y"}) RequireShape(op, slot, {kDynamic, 4});
  const Term x = Unsqueeze(op.In("X"), 1);
  const Term y = op.In("Y");
  const int extra = op.Bool("box_normalized") ? 0 : 1;
  const auto area = [](Term sides) { return Pick(sides, -1, 0) * Pick(sides, -1, 1); };
  const auto own = [&](Term boxes) { return area(Pair(boxes, 1) - Pair(boxes, 0) + extra); };
  const Term shared =
      area(Max(Min(Pair(x, 1), Pair(y, 1)) - Max(Pair(x, 0), Pair(y, 0)) + extra, 0));
  op.Set("Out", shared / (own(x) + own(y) - shared + 1e-10));
}

// Channels alternate between x and y, and hold distances from cells that lie four pixels apart.
void PolygonBoxes(BodyContext& op) {
  const Term x = op.In("Input");
  Require(x.rank() == 4 && (!IsKnown(x.dim(1)) || x.dim(1) % 2 == 0), "Input is ", x.type(),
          ", but must have rank 4, and pairs of channels");
  const Term cell = Select(IotaLike(x, 1) % 2 == 0, IotaLike(x, 3), IotaLike(x, 2));
  op.Set("Output", Convert(cell * 4, x.dtype()) - x);
}

absl::StatusOr<Type> PooledBoxes(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 4));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ROIs", x.dtype(), {kDynamic, 4}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "RoisNum", DType::kI32, {x.dim(0)}));
  Dims dims = {op.Input("ROIs").dim(0), x.dim(1), op.Int("pooled_height"), op.Int("pooled_width")};
  OARLOCK_REQUIRE(dims[2] > 0 && dims[3] > 0, "the pooled size is ", dims[2], " by ", dims[3]);
  OARLOCK_REQUIRE(x.dim(2) != 0 && x.dim(3) != 0, "X is ", x, ", which has no pixels");
  if (op.type().starts_with("psroi")) {
    dims[1] = op.Int("output_channels");
    OARLOCK_REQUIRE(dims[1] > 0 && Equate(x.dim(1), Product(dims, 1, 4)), "X is ", x,
                    ", but needs a channel for each bin of each of ", dims[1], " output_channels");
  }
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Argmax", DType::kI64, dims));
  return x.WithDims(dims);
}

Schema& DefineBoxPooling(std::string_view type) {
  return Define(type)
      .In("X ROIs RoisNum?")
      .Out("Out")
      .Attr("pooled_height", 1)
      .Attr("pooled_width", 1)
      .Attr("spatial_scale", 1.0)
      .Opaque("LoD may say which image a box belongs to")
      .Infer([](ShapeContext& op) -> absl::Status {
        OARLOCK_ASSIGN_OR_RETURN(const Type out, PooledBoxes(op, op.Input("X")));
        op.Set("Out", out);
        OARLOCK_REQUIRE(op.HasOutput("Out") || !op.HasOutput("Argmax"), "Argmax needs Out");
        op.Set("Argmax", out.WithDType(DType::kI64));
        return absl::OkStatus();
      })
      .Differentiable();
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("box_coder")
      .In("PriorBox PriorBoxVar? TargetBox")
      .Out("OutputBox")
      .Attr("code_type", "encode_center_size")
      .Attr("box_normalized", true)
      .Attr("axis", 0)
      .Attr("variance", kFloats)
      .Infer(Forward(Coded, "TargetBox", "OutputBox"))
      .Takes("TargetBox", kReals)
      .Body(BoxCoder);
  Define("box_clip")
      .In("Input ImInfo")
      .Out("Output")
      .Infer(Forward(Clipped, "Input", "Output"))
      .Opaque("LoD says which image a box belongs to")
      .InPlace("Input", "Output");
  Define("yolo_box")
      .In("X ImgSize")
      .Out("Boxes Scores")
      .Attr("anchors", kInts)
      .Attr("class_num", 1)
      .Attr("conf_thresh", 0.01)
      .Attr("downsample_ratio", 32)
      .Attr("clip_bbox", true)
      .Attr("scale_x_y", 1.0)
      .Attr("iou_aware", false)
      .Attr("iou_aware_factor", 0.5)
      .Takes("X", kReals)
      .Infer(InferYoloBox)
      .Body(YoloBox);

  Define("iou_similarity")
      .In("X Y")
      .Out("Out")
      .Takes("X Y", kReals)
      .Attr("box_normalized", true)
      .Body(Overlaps);
  Define("polygon_box_transform").In("Input").Out("Output").Body(PolygonBoxes);

  DefineBoxPooling("roi_align").Attr("sampling_ratio", -1).Attr("aligned", false);
  DefineBoxPooling("psroi_pool").Attr("output_channels", 1);
  DefineBoxPooling("roi_pool").Out("Argmax").Auxiliary("Argmax");
  DefineGradient("roi_align", PooledBoxes).In("ROIs RoisNum?");
  DefineGradient("psroi_pool", PooledBoxes).In("ROIs RoisNum?");
  DefineGradient("roi_pool", PooledBoxes).In("ROIs RoisNum? Argmax");
}

}  // namespace oarlock::tensor_ops
