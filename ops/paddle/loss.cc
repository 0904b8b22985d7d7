// Losses and metrics.
#include "ops/paddle/elementwise.h"
#include "ops/paddle/reduce.h"

namespace oarlock::elementwise {
namespace {

absl::Status RequireClasses(const OpView& op, Dim count) {
  const Type label = op.Input("Label");
  OARLOCK_REQUIRE(IsInteger(label.dtype()), "Label is ", label, ", but should hold integers");
  return RequireElements(op, "Label", count);
}

// Checks Label against scores with classes along `axis`, and returns the type of the loss.
absl::StatusOr<Type> LossType(const OpView& op, Type scores, int64_t axis) {
  OARLOCK_REQUIRE(IsFloat(scores.dtype()), "the scores are ", scores, ", but should be floats");
  OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, scores.rank()));
  Dims dims = scores.dims();
  dims[index] = 1;
  if (op.Bool("soft_label")) {
    OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Label", scores.dtype()));
    OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Label", scores.size()));
  } else {
    OARLOCK_RETURN_IF_ERROR(RequireClasses(op, Product(dims)));
  }
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Loss@GRAD Y@GRAD MatchX", scores.dtype()));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Loss@GRAD Y@GRAD MatchX", Product(dims)));
  return scores.WithDims(dims);
}

absl::Status InferSoftmaxLoss(ShapeContext& op) {
  const Type scores = op.Has("Logits") ? op.Input("Logits") : op.Input("Softmax");
  OARLOCK_ASSIGN_OR_RETURN(const Type loss, LossType(op, scores, op.Int("axis")));
  op.Set("Softmax", scores);
  op.Set("Logits@GRAD", scores);
  op.Set("Loss", loss);
  return absl::OkStatus();
}

absl::Status InferCrossEntropy(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const Type loss, LossType(op, x, -1));
  // A label without the last axis gives a loss without it.
  const bool squeezed = op.Input("Label").rank() == x.rank() - 1;
  op.Set("Y", squeezed ? x.WithDims(Dims(x.dims().begin(), x.dims().end() - 1)) : loss);
  op.Set("MatchX", loss);
  op.Set("X@GRAD", x);
  Dims marked = x.dims();
  marked.push_back(0);
  op.Set("XShape", x.WithDims(marked));
  return absl::OkStatus();
}

absl::Status InferCrossEntropyGradient2(ShapeContext& op) {
  const Type marked = op.Input("XShape");
  OARLOCK_REQUIRE(marked.rank() >= 2, "XShape is ", marked, ", but should have rank 2 or more");
  const Type x(op.Input("MatchX").dtype(), Dims(marked.dims().begin(), marked.dims().end() - 1));
  op.Set("X@GRAD", x);
  return LossType(op, x, -1).status();
}

// `each` is the type of the losses before the attribute `reduction` is applied.
absl::StatusOr<Type> Reduced(const OpView& op, Type each) {
  const std::string_view how = op.String("reduction");
  OARLOCK_REQUIRE(how == "none" || how == "mean" || how == "sum" ||
                      (how == "batchmean" && op.type().starts_with("kldiv")),
                  "the reduction '", how, "' is unknown");
  const Type loss = how == "none" ? each : each.WithDims({});
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Loss@GRAD Out@GRAD", loss.dtype()));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Loss@GRAD Out@GRAD", loss.size()));
  return loss;
}

absl::Status InferDivergence(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type loss, Reduced(op, op.Input("X")));
  op.Set("Loss", loss);
  op.Set("X@GRAD", op.Input("X"));
  return RequireAlike(op, "X Target");
}

absl::Status InferLikelihood(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_RETURN_IF_ERROR(RequireFloat(op, "X"));
  OARLOCK_REQUIRE(x.rank() >= 2, "X is ", x, ", but should have rank 2 or more");
  Dims dims = x.dims();
  dims.erase(dims.begin() + 1);
  OARLOCK_ASSIGN_OR_RETURN(const Type loss, Reduced(op, x.WithDims(dims)));
  op.Set("Out", loss);
  op.Set("Total_weight", x.WithDims({}));
  op.Set("X@GRAD", x);
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Weight Total_weight", x.dtype()));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Weight", x.dim(1)));
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Total_weight", 1));
  return RequireClasses(op, Product(dims));
}

absl::Status InferLabelSmooth(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.rank() >= 1, "X is ", x, ", which has no classes");
  op.Set("Out", x);
  return RequireElements(op, "PriorDist", x.dim(-1));
}

absl::Status InferAccuracy(ShapeContext& op) {
  const Type indices = op.Input("Indices");
  OARLOCK_REQUIRE(indices.rank() == 2, "Indices is ", indices, ", but should have rank 2");
  op.Set("Accuracy", Type(DType::kF32, {}));
  op.Set("Correct", Type(DType::kI32, {}));
  op.Set("Total", Type(DType::kI32, {}));
  return RequireClasses(op, indices.dim(0));
}

// Logits is [steps, sequences, classes]. The form with LoD has no lengths, and rank 2.
absl::Status InferCtc(ShapeContext& op) {
  const Type logits = op.Input("Logits");
  const bool padded = op.Has("LogitsLength");
  OARLOCK_RETURN_IF_ERROR(RequireFloat(op, "Logits"));
  OARLOCK_REQUIRE(logits.rank() == (padded ? 3 : 2), "Logits is ", logits,
                  ", but should have rank ", padded ? 3 : 2);
  const Dim sequences = padded ? logits.dim(1) : kDynamic;
  op.Set("Loss", logits.WithDims({sequences, 1}));
  op.Set("WarpCTCGrad", padded ? logits : logits.WithDims({kDynamic, kDynamic, logits.dim(1)}));
  op.Set("Logits@GRAD", logits);
  const Type label = op.Input("Label");
  OARLOCK_REQUIRE(!label || !padded || (label.rank() == 2 && MayEqual(label.dim(0), sequences)),
                  "Label is ", label, ", but Logits is ", logits);
  return RequireElements(op, "LogitsLength LabelLength Loss@GRAD", sequences);
}

// Y may have one row for all of X's.
absl::Status InferCosine(ShapeContext& op) {
  const Type x = op.Input("X");
  const Type y = op.Input("Y");
  OARLOCK_REQUIRE(x.rank() >= 2 && x.rank() == y.rank() &&
                      (y.dim(0) == 1 || MayEqual(x.dim(0), y.dim(0))) &&
                      MayEqual(Product(x.dims(), 1, x.rank()), Product(y.dims(), 1, y.rank())),
                  "cannot compare the rows of ", x, " and ", y);
  op.Set("Out", x.WithDims({x.dim(0), 1}));
  op.Set("XNorm", x.WithDims({x.dim(0), 1}));
  op.Set("YNorm", x.WithDims({y.dim(0), 1}));
  op.Set("X@GRAD", x);
  op.Set("Y@GRAD", y);
  return RequireDType(op, "Y", x.dtype());
}

// One loss per row.
absl::Status InferSmoothL1(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.rank() >= 2, "X is ", x, ", but should have rank 2 or more");
  op.Set("Diff", x);
  op.Set("Out", x.WithDims({x.dim(0), 1}));
  return RequireAlike(op, "X Y InsideWeight OutsideWeight");
}

absl::Status InferDataNorm(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.rank() == 2, "X is ", x, ", but should have rank 2");
  const int64_t slot = op.Int("slot_dim");
  OARLOCK_REQUIRE(slot <= 0 || !IsKnown(x.dim(1)) || x.dim(1) % slot == 0, "slot_dim ", slot,
                  " does not divide the columns of ", x);
  op.Set("Y", x);
  op.Set("X@GRAD", x);
  for (const char* output : {"Means", "Scales", "BatchSize@GRAD", "BatchSum@GRAD",
                             "BatchSquareSum@GRAD", "scale_w@GRAD", "bias@GRAD"}) {
    op.Set(output, x.WithDims({x.dim(1)}));
  }
  OARLOCK_RETURN_IF_ERROR(RequireAlike(op, "X Y@GRAD"));
  return RequireElements(op, "BatchSize BatchSum BatchSquareSum Means Scales scale_w bias",
                         x.dim(1));
}

Schema& DefineGradient(Schema& forward, std::string_view inputs, std::string_view outputs) {
  const std::string_view type = forward.Differentiable().type.str();
  return DefineWithAttrsOf(absl::StrCat(type, "_grad"), type)
      .In(inputs)
      .Out(outputs)
      .Infer(forward.infer);
}

void DefineClassLosses() {
  Schema& softmax = Define("softmax_with_cross_entropy")
                        .In("Logits Label")
                        .Out("Softmax Loss")
                        .Attr("soft_label", false)
                        .Attr("use_softmax", true)
                        .Attr("numeric_stable_mode", true)
                        .Attr("ignore_index", -100)
                        .Attr("axis", -1)
                        .Infer(InferSoftmaxLoss)
                        .InPlace("Logits", "Softmax");
  // Paddle 1 also lists the last two.
  DefineGradient(softmax, "Label Softmax Loss@GRAD Loss? Softmax@GRAD?", "Logits@GRAD")
      .ShapeOnly("Loss Softmax@GRAD")
      .MayBeUndefined("Softmax@GRAD")
      .InPlace("Softmax", "Logits@GRAD");

  Schema& entropy = Define("cross_entropy")
                        .In("X Label")
                        .Out("Y")
                        .Attr("soft_label", false)
                        .Attr("ignore_index", -100)
                        .Infer(InferCrossEntropy);
  DefineGradient(entropy, "X Label Y@GRAD", "X@GRAD");
  Define("cross_entropy2")
      .In("X Label")
      .Out("Y XShape MatchX")
      .Attr("ignore_index", -100)
      .Auxiliary("XShape MatchX")
      .Infer(InferCrossEntropy)
      .Differentiable();
  DefineWithAttrsOf("cross_entropy_grad2", "cross_entropy2")
      .In("Label MatchX XShape Y@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("XShape")
      .Infer(InferCrossEntropyGradient2);

  Schema& ctc = Define("warpctc")
                    .In("Logits Label LogitsLength? LabelLength?")
                    .Out("Loss WarpCTCGrad")
                    .Attr("blank", 0)
                    .Attr("norm_by_times", false)
                    .Auxiliary("WarpCTCGrad")
                    .Infer(InferCtc)
                    .InPlace("Logits", "WarpCTCGrad");
  DefineGradient(ctc, "Logits LogitsLength? WarpCTCGrad Loss@GRAD", "Logits@GRAD")
      .ShapeOnly("Logits")
      .InPlace("WarpCTCGrad", "Logits@GRAD");

  Schema& likelihood = Define("nll_loss")
                           .In("X Label Weight?")
                           .Out("Out Total_weight")
                           .Attr("ignore_index", int64_t{-100})
                           .Attr("reduction", "mean")
                           .Auxiliary("Total_weight")
                           .Infer(InferLikelihood);
  DefineGradient(likelihood, "X Label Weight? Total_weight Out@GRAD", "X@GRAD").ShapeOnly("X");
}

void DefineElementLosses() {
  Schema& sigmoid = Define("sigmoid_cross_entropy_with_logits")
                        .In("X Label pos_weight?")
                        .Out("Out")
                        .Attr("normalize", false)
                        .Attr("ignore_index", -100)
                        .Infer(Alike("X Label pos_weight Out@GRAD", "Out X@GRAD"))
                        .InPlace("X", "Out");
  DefineGradient(sigmoid, "X Label pos_weight? Out@GRAD", "X@GRAD").InPlace("Out@GRAD", "X@GRAD");

  Schema& log = Define("log_loss")
                    .In("Predicted Labels")
                    .Out("Loss")
                    .RequiredAttr("epsilon", AttrKind::kFloat)
                    .Infer(Alike("Predicted Labels Loss@GRAD", "Loss Predicted@GRAD"));
  DefineGradient(log, "Predicted Labels Loss@GRAD", "Predicted@GRAD");

  Schema& binary = Define("bce_loss")
                       .In("X Label")
                       .Out("Out")
                       .Infer(Alike("X Label Out@GRAD", "Out X@GRAD"))
                       .InPlace("X", "Out");
  DefineGradient(binary, "X Label Out@GRAD", "X@GRAD").InPlace("Out@GRAD", "X@GRAD");

  Schema& huber = Define("huber_loss")
                      .In("X Y")
                      .Out("Out Residual")
                      .RequiredAttr("delta", AttrKind::kFloat)
                      .Auxiliary("Residual")
                      .Infer(Alike("X Y", "Out Residual"));
  DefineGradient(huber, "Residual Out@GRAD", "X@GRAD Y@GRAD")
      .Infer(Alike("Residual Out@GRAD", "X@GRAD Y@GRAD"));

  Schema& divergence = Define("kldiv_loss")
                           .In("X Target")
                           .Out("Loss")
                           .Attr("reduction", "mean")
                           .Infer(InferDivergence);
  DefineGradient(divergence, "X Target Loss@GRAD", "X@GRAD").ShapeOnly("X");

  Schema& smooth = Define("label_smooth")
                       .In("X PriorDist?")
                       .Out("Out")
                       .Attr("epsilon", 0.0)
                       .Infer(InferLabelSmooth)
                       .InPlace("X", "Out");
  DefineGradient(smooth, "Out@GRAD", "X@GRAD")
      .Infer(SameType("Out@GRAD", "X@GRAD"))
      .InPlace("Out@GRAD", "X@GRAD");
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineClassLosses();
  DefineElementLosses();

  Define("accuracy")
      .In("Out Indices Label")
      .Out("Accuracy Correct Total")
      .ShapeOnly("Out")
      .Infer(InferAccuracy);

  // Paddle 2.6 has dropped these two, which older programs use.
  Define("cos_sim").In("X Y").Out("Out XNorm YNorm").Auxiliary("XNorm YNorm").Infer(InferCosine);
  Define("smooth_l1_loss")
      .In("X Y InsideWeight? OutsideWeight?")
      .Out("Diff Out")
      .Attr("sigma", 1.0)
      .Auxiliary("Diff")
      .Infer(InferSmoothL1);

  Schema& data_norm = Define("data_norm")
                          .In("scale_w? bias? X BatchSize BatchSum BatchSquareSum")
                          .Out("Y Means Scales")
                          .Attr("epsilon", 1e-4)
                          .Attr("slot_dim", -1)
                          .Attr("summary_decay_rate", 0.9999999)
                          .Attr("enable_scale_and_shift", false)
                          .Attr("data_layout", "NCHW")
                          .Attr("sync_stats", false)
                          .Auxiliary("Means Scales")
                          .Infer(InferDataNorm)
                          .InPlace("X", "Y");
  // Only Paddle's GPU kernel updates the statistics.
  DefineGradient(data_norm,
                 "X Y@GRAD Means Scales scale_w? bias? BatchSize? BatchSum? BatchSquareSum?",
                 "X@GRAD BatchSize@GRAD BatchSum@GRAD BatchSquareSum@GRAD scale_w@GRAD bias@GRAD "
                 "BatchSize BatchSum BatchSquareSum")
      .Unwritten("BatchSize BatchSum BatchSquareSum", [](const OpView&) { return true; });
}

}  // namespace oarlock::elementwise
