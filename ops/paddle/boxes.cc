// Ops of object detectors that make or transform a fixed number of boxes.
#include "ops/paddle/boxes.h"

#include <algorithm>
#include <cmath>

#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

absl::Status SetGridOfBoxes(ShapeContext& op, std::string_view slot, Dim per_cell) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Input", 4));
  if (op.Has("Image")) OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Image", 4));
  OARLOCK_REQUIRE(op.Floats("variances").size() == 4, "variances must have 4 elements");
  const Type x = op.Input("Input");
  Dims dims = {x.dim(2), x.dim(3), per_cell, 4};
  if (op.Bool("flatten_to_2d")) dims = {Product(dims, 0, 3), 4};
  op.Set(slot, x.WithDims(dims));
  op.Set("Variances", x.WithDims(dims));
  return absl::OkStatus();
}

absl::Status InferPriorBox(ShapeContext& op) {
  const int64_t small = std::ssize(op.Floats("min_sizes"));
  const int64_t large = std::ssize(op.Floats("max_sizes"));
  OARLOCK_REQUIRE(large == 0 || large == small, "min_sizes and max_sizes differ in length");
  return SetGridOfBoxes(op, "Boxes", small * std::ssize(PriorRatios(op)) + large);
}

absl::Status InferDensityPriorBox(ShapeContext& op) {
  const Dims densities = op.Ints("densities");
  OARLOCK_REQUIRE(densities.size() == op.Floats("fixed_sizes").size(),
                  "densities and fixed_sizes differ in length");
  Dim count = 0;
  for (int64_t density : densities) {
    OARLOCK_REQUIRE(density > 0 && density < INT16_MAX, "a density is ", density);
    count += density * density;
  }
  return SetGridOfBoxes(op, "Boxes", MultiplyDims(count, std::ssize(op.Floats("fixed_ratios"))));
}

absl::Status InferAnchors(ShapeContext& op) {
  OARLOCK_REQUIRE(op.Floats("stride").size() == 2, "stride must have 2 elements");
  return SetGridOfBoxes(
      op, "Anchors",
      std::ssize(op.Floats("anchor_sizes")) * std::ssize(op.Floats("aspect_ratios")));
}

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

absl::StatusOr<Type> RoiAligned(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 4));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ROIs", x.dtype(), {kDynamic, 4}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "RoisNum", DType::kI32, {x.dim(0)}));
  const int64_t height = op.Int("pooled_height");
  const int64_t width = op.Int("pooled_width");
  OARLOCK_REQUIRE(height > 0 && width > 0, "the pooled size is ", height, " by ", width);
  OARLOCK_REQUIRE(x.dim(2) != 0 && x.dim(3) != 0, "X is ", x, ", which has no pixels");
  return x.WithDims({op.Input("ROIs").dim(0), x.dim(1), height, width});
}

}  // namespace

std::vector<float> PriorRatios(const OpView& op) {
  std::vector<float> ratios = {1};
  for (double given : op.Floats("aspect_ratios")) {
    const auto ratio = static_cast<float>(given);
    if (std::ranges::any_of(ratios, [&](float other) { return std::abs(ratio - other) < 1e-6; })) {
      continue;
    }
    ratios.push_back(ratio);
    if (op.Bool("flip")) ratios.push_back(1 / ratio);
  }
  return ratios;
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  for (Schema* schema : {&Define("prior_box")
                              .RequiredAttr("min_sizes", kFloats)
                              .Attr("max_sizes", kFloats)
                              .Attr("aspect_ratios", kFloats)
                              .Attr("flip", true)
                              .Attr("min_max_aspect_ratios_order", false)
                              .Infer(InferPriorBox),
                         &Define("density_prior_box")
                              .Attr("flatten_to_2d", false)
                              .Attr("fixed_sizes", kFloats)
                              .Attr("fixed_ratios", kFloats)
                              .Attr("densities", kInts)
                              .Infer(InferDensityPriorBox)}) {
    schema->In("Input Image")
        .Out("Boxes Variances")
        .Attr("variances", kFloats)
        .Attr("clip", true)
        .Attr("step_w", 0.0)
        .Attr("step_h", 0.0)
        .Attr("offset", 0.5)
        .ShapeOnly("Input Image");
  }
  Define("anchor_generator")
      .In("Input")
      .Out("Anchors Variances")
      .RequiredAttr("anchor_sizes", kFloats)
      .RequiredAttr("aspect_ratios", kFloats)
      .RequiredAttr("variances", kFloats)
      .Attr("stride", std::vector{16.0, 16.0})
      .Attr("offset", 0.5)
      .ShapeOnly("Input")
      .Infer(InferAnchors);

  Define("box_coder")
      .In("PriorBox PriorBoxVar? TargetBox")
      .Out("OutputBox")
      .Attr("code_type", "encode_center_size")
      .Attr("box_normalized", true)
      .Attr("axis", 0)
      .Attr("variance", kFloats)
      .Infer(Forward(Coded, "TargetBox", "OutputBox"));
  Define("box_clip")
      .In("Input ImInfo")
      .Out("Output")
      .Infer(Forward(Clipped, "Input", "Output"))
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
      .Infer(InferYoloBox);

  Define("roi_align")
      .In("X ROIs RoisNum?")
      .Out("Out")
      .Attr("pooled_height", 1)
      .Attr("pooled_width", 1)
      .Attr("spatial_scale", 1.0)
      .Attr("sampling_ratio", -1)
      .Attr("aligned", false)
      .Infer(Forward(RoiAligned))
      .Differentiable();
  DefineGradient("roi_align", RoiAligned).In("ROIs RoisNum?");
}

}  // namespace oarlock::tensor_ops
