// Normalisations and softmax.
#include "ops/paddle/normalization.h"

#include "ir/axis_rule.h"
#include "ir/devices.h"
#include "ir/schema.h"
#include "ops/paddle/window.h"

namespace oarlock {
namespace {

using Slots = std::initializer_list<std::string_view>;

absl::Status CheckSizes(const OpView& op, Slots slots, Dim size) {
  for (std::string_view slot : slots) {
    const Type type = op.Input(slot);
    OARLOCK_REQUIRE(!type || MayEqual(type.size(), size), slot, " is ", type, ", but must have ",
                    size, " elements");
  }
  return absl::OkStatus();
}

// Half-precision data has single-precision statistics.
Type Statistics(Type x, const Dims& dims) {
  const bool half = x.dtype() == DType::kF16 || x.dtype() == DType::kBF16;
  return {half ? DType::kF32 : x.dtype(), dims};
}

// What all normalisations and their gradients have in common; Scale and Bias have `width` elements.
absl::Status InferAffine(ShapeContext& op, Dim width) {
  const Type x = op.Input("X");
  const Type grad = op.Input("Y@GRAD");
  OARLOCK_REQUIRE(!grad || MayEqual(grad.dims(), x.dims()), "Y@GRAD is ", grad, ", but X is ", x);
  op.Set("Y", x);
  op.Set("X@GRAD", x);
  op.Set("Scale@GRAD", op.Has("Scale") ? op.Input("Scale") : Statistics(x, {width}));
  op.Set("Bias@GRAD", op.Has("Bias") ? op.Input("Bias") : Statistics(x, {width}));
  return CheckSizes(op, {"Scale", "Bias"}, width);
}

absl::StatusOr<Dim> Channels(const OpView& op, Type image) {
  OARLOCK_REQUIRE(image.rank() >= 2, "the input must have rank 2 or more, not ", image);
  return image.dim(ChannelAxis(op, image));
}

absl::Status InferBatchNorm(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const Dim channels, Channels(op, x));
  op.Set("MeanOut", op.Input("Mean"));
  op.Set("VarianceOut", op.Input("Variance"));
  op.Set("SavedMean", Statistics(x, {channels}));
  op.Set("SavedVariance", Statistics(x, {channels}));
  op.Set("ReserveSpace", x.WithDims({0}));
  OARLOCK_RETURN_IF_ERROR(CheckSizes(op, {"MomentumTensor"}, 1));
  OARLOCK_RETURN_IF_ERROR(
      CheckSizes(op, {"Mean", "Variance", "SavedMean", "SavedVariance"}, channels));
  return InferAffine(op, channels);
}

absl::Status InferLayerNorm(ShapeContext& op) {
  const Type x = op.Input("X");
  const int64_t axis = op.Int("begin_norm_axis");
  OARLOCK_REQUIRE(axis >= 0 && axis < x.rank(), "begin_norm_axis ", axis, " is no axis of ", x);
  const Dims rows(x.dims().begin(), x.dims().begin() + axis);
  op.Set("Mean", Statistics(x, rows));
  op.Set("Variance", Statistics(x, rows));
  OARLOCK_RETURN_IF_ERROR(CheckSizes(op, {"Mean", "Variance"}, Product(rows)));
  return InferAffine(op, Product(x.dims(), axis, x.rank()));
}

absl::Status InferGroupNorm(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const Dim channels, Channels(op, x));
  const int64_t groups = op.Int("groups");
  OARLOCK_REQUIRE(groups > 0 && (!IsKnown(channels) || channels % groups == 0), "cannot divide ",
                  channels, " channels into ", groups, " groups");
  const Type statistics = Statistics(x, {x.dim(0), groups});
  op.Set("Mean", statistics);
  op.Set("Variance", statistics);
  OARLOCK_RETURN_IF_ERROR(CheckSizes(op, {"Mean", "Variance"}, statistics.size()));
  return InferAffine(op, channels);
}

absl::Status InferInstanceNorm(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const Dim channels, Channels(op, x));
  const Dim planes = Product(Dims{x.dim(0), channels});
  op.Set("SavedMean", Statistics(x, {planes}));
  op.Set("SavedVariance", Statistics(x, {planes}));
  OARLOCK_RETURN_IF_ERROR(CheckSizes(op, {"SavedMean", "SavedVariance"}, planes));
  return InferAffine(op, channels);
}

absl::Status InferAffineChannel(ShapeContext& op) {
  const Type x = op.Input(op.Has("Out@GRAD") ? "Out@GRAD" : "X");
  OARLOCK_ASSIGN_OR_RETURN(const Dim channels, Channels(op, x));
  op.Set("Out", x);
  op.Set("X@GRAD", x);
  op.Set("Scale@GRAD", op.Input("Scale"));
  op.Set("Bias@GRAD", op.Input("Scale"));
  OARLOCK_RETURN_IF_ERROR(CheckSizes(op, {"X"}, x.size()));
  return CheckSizes(op, {"Scale", "Bias"}, channels);
}

absl::Status InferLrn(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.rank() == 4, "X must have rank 4, not ", x);
  OARLOCK_REQUIRE(op.Int("n") > 0 && op.Int("n") % 2 == 1, "n must be positive and odd");
  for (const char* slot : {"Out", "MidOut", "X@GRAD"}) op.Set(slot, x);
  return CheckSizes(op, {"Out", "MidOut", "Out@GRAD"}, x.size());
}

absl::Status InferSoftmax(ShapeContext& op) {
  const Type x = op.Input(op.Has("X") ? "X" : "Out");
  OARLOCK_RETURN_IF_ERROR(NormalizeAxis(op.Int("axis"), std::max(x.rank(), 1)).status());
  op.Set("Out", x);
  op.Set("X@GRAD", x);
  return CheckSizes(op, {"Out@GRAD"}, x.size());
}

// cuDNN does not promise that its batch normalisation works in place.
bool NotInCudnn(const OpView& op) {
  return !op.type().starts_with("batch_norm") || !RunsOnDevice(op);
}

Schema& DefineNorm(std::string_view type, const ShapeRule& rule) {
  return Define(type)
      .In("X Scale? Bias?")
      .Out("Y")
      .Attr("epsilon", 1e-5)
      .Infer(rule)
      .InPlace("X", "Y", NotInCudnn)
      .Differentiable();
}

Schema& DefineNormGrad(std::string_view type, const ShapeRule& rule) {
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In("X Scale? Bias? Y@GRAD")
      .Out("X@GRAD Scale@GRAD Bias@GRAD")
      .ShapeOnly("Bias")
      .Infer(rule)
      .InPlace("Y@GRAD", "X@GRAD", NotInCudnn);
}

// Some programs have a `data_format` too, which also counts.
bool HasChannelsFirst(const OpView& op) { return !IsChannelsLast(op, "data_format"); }
constexpr AxisRule kNormAxes = {
    .carried = "X Y Out",
    .unmoved =
        "Scale Bias Mean Variance MomentumTensor MeanOut VarianceOut SavedMean SavedVariance "
        "ReserveSpace",
    .format_attr = "data_layout",
    .when = HasChannelsFirst};
constexpr AxisRule kSoftmaxAxes = {.carried = "X Out", .axes_attr = "axis"};

void DefineBatchNorm(std::string_view type, Effect effect) {
  DefineNorm(type, InferBatchNorm)
      .In("Mean Variance MomentumTensor?")
      .Out("MeanOut VarianceOut SavedMean SavedVariance ReserveSpace?")
      .Attr("is_test", false)
      .Attr("momentum", 0.9)
      .Attr("data_layout", "NCHW")
      .Attr("use_global_stats", false)
      .Attr("trainable_statistics", false)
      .HasEffect(effect)
      .Axes(kNormAxes)
      .Auxiliary("SavedMean SavedVariance ReserveSpace")
      .InPlace("Mean", "MeanOut")
      .InPlace("Variance", "VarianceOut")
      .Tied("Mean", "MeanOut")
      .Tied("Variance", "VarianceOut")
      .Unwritten("MeanOut VarianceOut", UsesRunningStatistics);
  DefineNormGrad(type, InferBatchNorm)
      .In("SavedMean SavedVariance Mean? Variance? MeanOut? VarianceOut? ReserveSpace?")
      .HasEffect(effect)
      .Axes(kNormAxes)
      .ShapeOnly("MeanOut VarianceOut ReserveSpace")
      .MayBeUndefined("ReserveSpace");
}

}  // namespace

bool UsesRunningStatistics(const OpView& op) {
  return op.Bool("use_global_stats") || (op.Bool("is_test") && !op.Bool("trainable_statistics"));
}

int ChannelAxis(const OpView& op, Type image) {
  const bool last = IsChannelsLast(op, "data_layout") || IsChannelsLast(op, "data_format");
  return last ? image.rank() - 1 : 1;
}

OARLOCK_SCHEMAS {
  DefineBatchNorm("batch_norm", Effect::kNone);
  DefineBatchNorm("sync_batch_norm", Effect::kCollective);

  DefineNorm("layer_norm", InferLayerNorm)
      .Out("Mean Variance")
      .Attr("begin_norm_axis", 1)
      .Auxiliary("Mean Variance");
  DefineNormGrad("layer_norm", InferLayerNorm).In("Mean Variance");

  DefineNorm("group_norm", InferGroupNorm)
      .Out("Mean Variance")
      .Attr("groups", -1)
      .Axes(kNormAxes)
      .Attr("data_layout", "NCHW")
      .Auxiliary("Mean Variance");
  DefineNormGrad("group_norm", InferGroupNorm)
      .In("Y? Mean Variance")
      .Axes(kNormAxes)
      .ShapeOnly("Y");

  DefineNorm("instance_norm", InferInstanceNorm)
      .Out("SavedMean SavedVariance")
      .Auxiliary("SavedMean SavedVariance");
  DefineNormGrad("instance_norm", InferInstanceNorm).In("SavedMean SavedVariance");

  Define("affine_channel")
      .In("X Scale Bias")
      .Out("Out")
      .Attr("data_layout", "AnyLayout")
      .Infer(InferAffineChannel)
      .Axes(kNormAxes)
      .InPlace("X", "Out")
      .Differentiable();
  DefineWithAttrsOf("affine_channel_grad", "affine_channel")
      .In("X Scale Out@GRAD")
      .Out("X@GRAD Scale@GRAD Bias@GRAD")
      .Infer(InferAffineChannel)
      .Axes(kNormAxes)
      .InPlace("Out@GRAD", "X@GRAD");

  Define("lrn")
      .In("X")
      .Out("Out MidOut")
      .Attr("n", 5)
      .Attr("k", 2.0)
      .Attr("alpha", 1e-4)
      .Attr("beta", 0.75)
      .Attr("data_format", "AnyLayout")
      .Infer(InferLrn)
      .Auxiliary("MidOut")
      .Differentiable();
  DefineWithAttrsOf("lrn_grad", "lrn").In("X Out MidOut Out@GRAD").Out("X@GRAD").Infer(InferLrn);

  for (const char* type : {"softmax", "log_softmax"}) {
    Define(type)
        .In("X")
        .Out("Out")
        .Attr("axis", -1)
        .Infer(InferSoftmax)
        .Axes(kSoftmaxAxes)
        .InPlace("X", "Out")
        .Differentiable();
    DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
        .In("Out Out@GRAD")
        .Out("X@GRAD")
        .Infer(InferSoftmax)
        .Axes(kSoftmaxAxes)
        .InPlace("Out@GRAD", "X@GRAD");
  }
}

}  // namespace oarlock
