// Ops of object detectors that choose among boxes, so the sizes of their results depend on data.
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

constexpr std::string_view kChoosesBoxes = "it chooses among boxes by their values, image by image";

absl::Status InferDetections(ShapeContext& op) {
  const Type scores = op.Input("Scores");
  const bool batched = scores.rank() == 3;
  OARLOCK_REQUIRE(batched || (scores.rank() == 2 && op.type() != "matrix_nms"), "Scores is ",
                  scores, ", but must be [images, classes, boxes]");
  OARLOCK_RETURN_IF_ERROR(
      RequireType(op, "BBoxes", scores.dtype(), {scores.dim(0), scores.dim(-1), kDynamic}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "RoisNum", DType::kI32, {kDynamic}));
  // Without Index, "nothing found" is written as [[-1]].
  const Dim width = op.HasOutput("Index") || op.type() == "matrix_nms"
                        ? (OfDim(op.Input("BBoxes").dim(2)) + 2).dim()
                        : kDynamic;
  op.Set("Out", scores.WithDims({kDynamic, width}));
  op.Set("Index", Type(DType::kI32, {kDynamic, 1}));
  const Type counts(DType::kI32, {batched ? scores.dim(0) : kDynamic});
  op.Set(op.type() == "matrix_nms" ? "RoisNum" : "NmsRoisNum", counts);
  return absl::OkStatus();
}

absl::StatusOr<Type> KeptIndices(const OpView& op, Type boxes) {
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Boxes", boxes.dtype(), {kDynamic, 4}));
  return Type(DType::kI64, {kDynamic});
}

absl::Status InferProposals(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "Scores", 4));
  const Type scores = op.Input("Scores");
  const DType dtype = scores.dtype();
  Dims deltas = scores.dims();
  deltas[1] = (OfDim(deltas[1]) * 4).dim();
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "BboxDeltas", dtype, deltas));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Anchors", dtype, Product(deltas, 1, 4)));
  OARLOCK_RETURN_IF_ERROR(RequireSize(op, "Variances", dtype, Product(deltas, 1, 4)));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ImInfo", dtype, {scores.dim(0), 3}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ImShape", dtype, {scores.dim(0), 2}));
  op.Set("RpnRois", Type(dtype, {kDynamic, 4}));
  op.Set("RpnRoiProbs", Type(dtype, {kDynamic, 1}));
  op.Set("RpnRoisNum", Type(DType::kI32, {scores.dim(0)}));
  return absl::OkStatus();
}

absl::Status InferCollect(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Type> rois, UniformInputs(op, "MultiLevelRois"));
  const int counted = op.InputCount("MultiLevelRoIsNum");
  for (int i = 0; i < std::ssize(rois); ++i) {
    const Type scores = op.Input("MultiLevelScores", i);
    OARLOCK_REQUIRE(Equate(rois[i].dims(), {kDynamic, 4}) && scores.dtype() == rois[i].dtype() &&
                        Equate(scores.size(), rois[i].dim(0)),
                    "level ", i, " has boxes ", rois[i], " and scores ", scores);
    OARLOCK_REQUIRE(counted == 0 || op.Input("MultiLevelRoIsNum", i).dtype() == DType::kI32,
                    "level ", i, " has no i32 counts in MultiLevelRoIsNum");
  }
  op.Set("FpnRois", rois[0].WithDims({kDynamic, 4}));
  op.Set("RoisNum", Type(DType::kI32, {kDynamic}));
  return absl::OkStatus();
}

absl::Status InferDistribute(ShapeContext& op) {
  const Type rois = op.Input("FpnRois");
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "FpnRois", rois.dtype(), {kDynamic, 4}));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "RoisNum", DType::kI32, {kDynamic}));
  const int levels = op.OutputCount("MultiFpnRois");
  const int64_t first = static_cast<int32_t>(op.Int("min_level"));
  OARLOCK_REQUIRE(levels > 0 && op.Int("max_level") == first + levels - 1,
                  "MultiFpnRois must have a result for each level");
  OARLOCK_REQUIRE(op.OutputCount("MultiLevelRoIsNum") <= levels, "MultiLevelRoIsNum is too long");
  for (int i = 0; i < levels; ++i) {
    op.Set("MultiFpnRois", i, rois.WithDims({kDynamic, 4}));
    op.Set("MultiLevelRoIsNum", i, Type(DType::kI32, {kDynamic}));
  }
  op.Set("RestoreIndex", Type(DType::kI32, {rois.dim(0), 1}));
  return absl::OkStatus();
}

Schema& DefineSuppression(std::string_view type) {
  using enum AttrKind;
  return Define(type)
      .In("BBoxes Scores")
      .Out("Out")
      .RequiredAttr("score_threshold", kFloat)
      .RequiredAttr("nms_top_k", kInt)
      .RequiredAttr("keep_top_k", kInt)
      .Attr("background_label", 0)
      .Attr("normalized", true)
      .Infer(InferDetections)
      .Opaque(kChoosesBoxes)
      .Is(Trait::kSetsLod);
}

Schema& DefineProposals(std::string_view type, std::string_view image) {
  using enum AttrKind;
  return Define(type)
      .In(absl::StrCat("Scores BboxDeltas ", image, " Anchors Variances"))
      .Out("RpnRois RpnRoiProbs RpnRoisNum")
      .RequiredAttr("pre_nms_topN", kInt)
      .RequiredAttr("post_nms_topN", kInt)
      .RequiredAttr("nms_thresh", kFloat)
      .RequiredAttr("min_size", kFloat)
      .RequiredAttr("eta", kFloat)
      .Infer(InferProposals)
      .Opaque(kChoosesBoxes)
      .Is(Trait::kSetsLod);
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineSuppression("multiclass_nms").Attr("nms_threshold", 0.3).Attr("nms_eta", 1.0);
  DefineLike("multiclass_nms2", "multiclass_nms").Out("Index");
  DefineLike("multiclass_nms3", "multiclass_nms2").In("RoisNum?").Out("NmsRoisNum");
  DefineSuppression("matrix_nms")
      .Out("Index RoisNum")
      .Attr("post_threshold", 0.0)
      .Attr("use_gaussian", false)
      .Attr("gaussian_sigma", 2.0);
  Define("nms")
      .In("Boxes")
      .Out("KeepBoxesIdxs")
      .Attr("iou_threshold", 1.0)
      .Infer(Forward(KeptIndices, "Boxes", "KeepBoxesIdxs"))
      .Opaque(kChoosesBoxes);

  DefineProposals("generate_proposals", "ImInfo");
  DefineProposals("generate_proposals_v2", "ImShape").Attr("pixel_offset", true);
  Define("collect_fpn_proposals")
      .In("MultiLevelRois* MultiLevelScores* MultiLevelRoIsNum*")
      .Out("FpnRois RoisNum")
      .RequiredAttr("post_nms_topN", kInt)
      .Infer(InferCollect)
      .Opaque(kChoosesBoxes)
      .Is(Trait::kSetsLod);
  Define("distribute_fpn_proposals")
      .In("FpnRois RoisNum?")
      .Out("MultiFpnRois* RestoreIndex MultiLevelRoIsNum*")
      .RequiredAttr("min_level", kInt)
      .RequiredAttr("max_level", kInt)
      .RequiredAttr("refer_level", kInt)
      .RequiredAttr("refer_scale", kInt)
      .Attr("pixel_offset", true)
      .Infer(InferDistribute)
      .Opaque(kChoosesBoxes)
      .Is(Trait::kSetsLod);
}

}  // namespace oarlock::tensor_ops
