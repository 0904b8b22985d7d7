// Normalisations.
#include "ops/paddle/normalization.h"

#include "ir/axis_rule.h"
#include "ir/devices.h"
#include "ops/paddle/layers.h"

namespace oarlock {
namespace {

using layers::Along;
using layers::Like;
using layers::RequireShape;
using layers::Wide;
using Slots = std::initializer_list<std::string_view>;

absl::Status CheckSizes(const OpView& op, Slots slots, Dim size) {
  for (std::string_view slot : slots) {
    const Type type = op.Input(slot);
    OARLOCK_REQUIRE(!type || Equate(type.size(), size), slot, " is ", type, ", but must have ",
                    size, " elements");
  }
  return absl::OkStatus();
}

// Half-precision data has single-precision statistics.
Type Statistics(Type x, const Dims& dims) {
  return {IsHalf(x.dtype()) ? DType::kF32 : x.dtype(), dims};
}

// What all normalisations and their gradients have in common; Scale and Bias have `width` elements.
absl::Status InferAffine(ShapeContext& op, Dim width) {
  const Type x = op.Input("X");
  const Type grad = op.Input("Y@GRAD");
  OARLOCK_REQUIRE(!grad || Equate(grad.dims(), x.dims()), "Y@GRAD is ", grad, ", but X is ", x);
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

// The four normalisations differ in the axes over which they measure a mean and a variance.
class Norm {
 public:
  enum Kind : uint8_t { kBatch, kLayer, kGroup, kInstance };

  Norm(BodyContext& op, Kind kind) : op_(op), kind_(kind), x_(Wide(op.In("X"))) {
    const int first =
        kind == kLayer ? x_.Axis(op.Int("begin_norm_axis")) : ChannelAxis(op, x_.type());
    int last = kind == kLayer ? x_.rank() - 1 : first;  // Scale lies along the axes between these.
    if (kind == kGroup) {
      const int64_t groups = op.Int("groups");
      x_ = ReshapeAxes(x_, first, ++last, {groups, Length(x_, first) / groups});
    }
    for (int axis = 0; axis < x_.rank(); ++axis) {
      const bool measured =
          kind == kLayer ? axis >= first : axis != first && (axis > 0 || kind == kBatch);
      if (measured) axes_.push_back(axis);
      (measured ? count_ : sets_).push_back(Length(x_, axis));
      statistics_.push_back(measured ? 1 : Length(x_, axis));
      weights_.push_back(axis >= first && axis <= last ? Length(x_, axis) : 1);
    }
  }

  void Forward() const {
    const bool running = kind_ == kBatch && UsesRunningStatistics(op_);
    const Term mean = running ? Read("Mean", statistics_) : Mean(x_, axes_, true);
    const Term variance =
        running ? Read("Variance", statistics_) : Mean(Square(x_ - mean), axes_, true);
    Term y = (x_ - mean) * Scaled(Inverse(variance));
    if (op_.Has("Bias")) y = y + Read("Bias", weights_);
    op_.Set("Y", Like(running ? y : UnlessPassed(y, x_), op_.In("X")));
    if (kind_ == kLayer || kind_ == kGroup) {
      op_.Set("Mean", Reshape(mean, sets_));
      return op_.Set("Variance", Reshape(variance, sets_));
    }
    op_.Set("SavedMean", Flatten(UnlessPassed(mean, 0, running)));
    op_.Set("SavedVariance", Flatten(UnlessPassed(Inverse(variance), 0, running)));
    if (kind_ != kBatch) return;
    op_.Set("ReserveSpace", Full(op_, 0, op_.In("X").dtype(), {0}));
    const Term momentum = NumberFrom(op_, x_.dtype(), "momentum", "MomentumTensor");
    for (const auto& [slot, measured] : {std::pair("Mean", mean), {"Variance", variance}}) {
      const Term old = Read(slot, statistics_);
      op_.Set(absl::StrCat(slot, "Out"),
              Like(UnlessPassed(old * momentum + measured * (1 - momentum), old), op_.In(slot)));
    }
  }

  void Backward() const {
    const bool running = kind_ == kBatch && UsesRunningStatistics(op_);
    const bool inverted = kind_ == kInstance || (kind_ == kBatch && !running);
    const Term inverse =
        inverted ? Read("SavedVariance", statistics_) : Inverse(Read("Variance", statistics_));
    const Term normal = (x_ - Read(inverted ? "SavedMean" : "Mean", statistics_)) * inverse;
    const Term dy = Like(op_.In("Y@GRAD"), x_);
    Term dx = Scaled(dy);
    if (!running) dx = dx - Mean(dx, axes_, true) - normal * Mean(dx * normal, axes_, true);
    op_.Set("X@GRAD", Like(running ? dx * inverse : UnlessPassed(dx * inverse, dy), op_.In("X")));
    for (const auto& [slot, shares] : {std::pair("Scale", dy * normal), {"Bias", dy}}) {
      const Term total = Flatten(UnlessPassed(SumTo(shares, weights_), 0, running));
      op_.Set(absl::StrCat(slot, "@GRAD"), op_.Has(slot) ? Like(total, op_.In(slot)) : total);
    }
  }

 private:
  Term Read(std::string_view slot, const Shape& shape) const {
    Require(op_.Has(slot), "the input ", slot, " is missing");
    return Reshape(Convert(op_.In(slot), x_.dtype()), shape);
  }
  Term Scaled(Term y) const { return op_.Has("Scale") ? y * Read("Scale", weights_) : y; }
  Term Inverse(Term variance) const { return 1 / Sqrt(variance + op_.Float("epsilon")); }

  // batch_norm passes an empty batch through, and in training a batch of one value too.
  Term UnlessPassed(Term usual, const Arg& passed, bool running = false) const {
    const Size passes = kind_ == kBatch ? IfLess(Count(count_), running ? 1 : 2, 1, 0) : 0;
    if (MustEqual(passes, Size(0))) return usual;
    return Select(Full(op_, passes, DType::kBool), passed, usual);
  }

  BodyContext& op_;
  Kind kind_;
  Term x_;            // For group_norm, with an axis that counts the groups.
  Dims axes_;         // Those that are measured.
  Shape count_;       // Their lengths.
  Shape sets_;        // The lengths of the others.
  Shape statistics_;  // The shape of a mean, with 1 on the measured axes.
  Shape weights_;     // That of Scale and Bias.
};

Term PerChannel(const OpTerms& op, std::string_view slot, Term x) {
  return Along(Convert(op.In(slot), x.dtype()), x, ChannelAxis(op, x.type()));
}

void AffineChannel(BodyContext& op) {
  const Term x = op.In("X");
  op.Set("Out", x * PerChannel(op, "Scale", x) + PerChannel(op, "Bias", x));
}

void AffineChannelGradient(BodyContext& op) {
  const Term dy = Wide(op.In("Out@GRAD"));
  const Term scale = PerChannel(op, "Scale", dy);
  op.Set("X@GRAD", Like(dy * scale, op.In("Out@GRAD")));
  op.Set("Scale@GRAD", Like(SumTo(dy * Like(op.In("X"), dy), ShapeOf(scale)), op.In("Scale")));
  op.Set("Bias@GRAD", Like(SumTo(dy, ShapeOf(scale)), op.In("Scale")));
}

// Divides by a power of the squares in the n nearest channels.
void LocalResponse(BodyContext& op) {
  RequireShape(op, "X", Dims(4, kDynamic));
  Require(op.Int("n") > 0 && op.Int("n") % 2 == 1, "n must be positive and odd");
  const Term x = Wide(op.In("X"));
  const int axis = ChannelAxis(op, x.type());
  const int64_t reach = std::min(op.Int("n") / 2, IsKnown(x.dim(axis)) ? x.dim(axis) : INT32_MAX);
  Dims window(4 - axis, 1);
  window[0] = 2 * reach + 1;
  const Term sums = ReduceWindow(PadAxis(Square(x), axis, reach, reach), Combine::kAdd, window,
                                 Dims(window.size(), 1));
  const Term middle = Like(sums, x) * op.Float("alpha") + op.Float("k");
  op.Set("MidOut", Like(middle, op.In("X")));
  op.Set("Out", Like(x * Pow(middle, -op.Float("beta")), op.In("X")));
}

// cuDNN does not promise that its batch normalisation works in place.
bool NotInCudnn(const OpView& op) {
  return !op.type().starts_with("batch_norm") || !RunsOnDevice(op);
}

Schema& DefineNorm(std::string_view type, const ShapeRule& rule, Norm::Kind kind) {
  return Define(type)
      .In("X Scale? Bias?")
      .Mark("Scale Bias", SlotRole::kWide)
      .Out("Y")
      .Attr("epsilon", 1e-5)
      .Takes("X", kReals)
      .Infer(rule)
      .Body([=](BodyContext& op) { Norm(op, kind).Forward(); })
      .InPlace("X", "Y", NotInCudnn)
      .Differentiable();
}

Schema& DefineNormGrad(std::string_view type, const ShapeRule& rule, Norm::Kind kind) {
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In("X Scale? Bias? Y@GRAD")
      .Out("X@GRAD Scale@GRAD Bias@GRAD")
      .ShapeOnly("Bias")
      .Infer(rule)
      .Body([=](BodyContext& op) { Norm(op, kind).Backward(); })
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

void DefineBatchNorm(std::string_view type, Effect effect) {
  Schema& forward = DefineNorm(type, InferBatchNorm, Norm::kBatch)
                        .In("Mean Variance MomentumTensor?")
                        .Mark("Mean Variance MomentumTensor", SlotRole::kWide)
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
  Schema& gradient =
      DefineNormGrad(type, InferBatchNorm, Norm::kBatch)
          .In("SavedMean SavedVariance Mean? Variance? MeanOut? VarianceOut? ReserveSpace?")
          .HasEffect(effect)
          .Axes(kNormAxes)
          .ShapeOnly("MeanOut VarianceOut ReserveSpace")
          .MayBeUndefined("ReserveSpace");
  if (effect == Effect::kCollective)
    forward.Opaque("it measures the batches of all devices").body = gradient.body = nullptr;
}

// The fused op as a plain one of this type, on the slots that the two share.
OpSpec Unfused(const BodyContext& op, std::string_view type) {
  OpSpec spec(type);
  const Schema& plain = *FindSchema(type);
  for (const SlotSchema& slot : plain.inputs) {
    if (op.Has(slot.name.str())) spec.In(slot.name, op.In(slot.name.str()).get());
  }
  spec.attrs = AttrsFor(type, op);
  return spec;
}

void SetShared(BodyContext& op, const Emitted& plain) {
  for (Value& result : plain.op().results()) {
    if (plain.op().Writes(result))
      op.Set(plain.op().SlotOf(result).name.str(), op.emitter()(&result));
  }
}

void BatchNormRelu(BodyContext& op) {
  const Emitted plain = op.emitter().Emit(Unfused(op, "batch_norm").Out("ReserveSpace"));
  SetShared(op, plain);
  op.Set("Y", op.Call("relu", {op.Has("Residual") ? plain["Y"] + op.In("Residual") : plain["Y"]}));
}

void BatchNormReluGradients(BodyContext& op) {
  const Term dy = op.Has("Addend") ? op.In("Y@GRAD") + op.In("Addend") : op.In("Y@GRAD");
  const Term gated =
      op.emitter().Emit("relu_grad", {{"Out", {op.In("Y")}}, {"Out@GRAD", {dy}}}).main();
  SetShared(op, op.emitter().Emit(Unfused(op, "batch_norm_grad").In("Y@GRAD", gated.get())));
  op.Set("Gated", gated);
}

absl::Status InferBatchNormRelu(ShapeContext& op) {
  const Type x = op.Input("X");
  for (const char* slot : {"Residual", "Addend", "Y"}) {
    const Type other = op.Input(slot);
    OARLOCK_REQUIRE(!other || (other.dtype() == x.dtype() && Equate(other.dims(), x.dims())), slot,
                    " is ", other, ", but X is ", x);
  }
  op.Set("Gated", x);
  return InferBatchNorm(op);
}

void DefineBatchNormRelu() {
  // relu(batch_norm(X) + Residual)
  Schema& forward = DefineLike("batch_norm_relu", "batch_norm").In("Residual?").Body(BatchNormRelu);
  // Of that, whose result Y has the gradient Y@GRAD + Addend. Gated is the gradient of Residual.
  Schema& gradients = DefineLike("batch_norm_relu_gradients", "batch_norm_grad")
                          .In("Y Addend?")
                          .Out("Gated?")
                          .InPlace("Addend", "Gated")
                          .Body(BatchNormReluGradients);
  for (Schema* schema : {&forward, &gradients}) {
    schema->Infer(InferBatchNormRelu).Is(Trait::kOarlockOnly).Is(Role::kForward);
    schema->axes = nullptr;
    schema->differentiable = false;
    schema->gradient_of = {};
  }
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
  DefineBatchNormRelu();

  DefineNorm("layer_norm", InferLayerNorm, Norm::kLayer)
      .Out("Mean Variance")
      .Attr("begin_norm_axis", 1)
      .Auxiliary("Mean Variance");
  DefineNormGrad("layer_norm", InferLayerNorm, Norm::kLayer).In("Mean Variance");

  DefineNorm("group_norm", InferGroupNorm, Norm::kGroup)
      .Out("Mean Variance")
      .Attr("groups", -1)
      .Axes(kNormAxes)
      .Attr("data_layout", "NCHW")
      .Auxiliary("Mean Variance");
  DefineNormGrad("group_norm", InferGroupNorm, Norm::kGroup)
      .In("Y? Mean Variance")
      .Axes(kNormAxes)
      .ShapeOnly("Y");

  DefineNorm("instance_norm", InferInstanceNorm, Norm::kInstance)
      .Out("SavedMean SavedVariance")
      .Auxiliary("SavedMean SavedVariance");
  DefineNormGrad("instance_norm", InferInstanceNorm, Norm::kInstance).In("SavedMean SavedVariance");

  Define("affine_channel")
      .In("X Scale Bias")
      .Out("Out")
      .Attr("data_layout", "AnyLayout")
      .Infer(InferAffineChannel)
      .Body(AffineChannel)
      .Axes(kNormAxes)
      .InPlace("X", "Out")
      .Differentiable();
  DefineWithAttrsOf("affine_channel_grad", "affine_channel")
      .In("X Scale Out@GRAD")
      .Out("X@GRAD Scale@GRAD Bias@GRAD")
      .Infer(InferAffineChannel)
      .Body(AffineChannelGradient)
      .Axes(kNormAxes)
      .InPlace("Out@GRAD", "X@GRAD");

  DefineDerivedGradient(Define("lrn")
                            .In("X")
                            .Out("Out MidOut")
                            .Takes("X", kReals)
                            .Auxiliary("MidOut")
                            .Attr("n", 5)
                            .Attr("k", 2.0)
                            .Attr("alpha", 1e-4)
                            .Attr("beta", 0.75)
                            .Attr("data_format", "AnyLayout")
                            .Body(LocalResponse));
}

}  // namespace oarlock
