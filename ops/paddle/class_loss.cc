// Losses and metrics of scores for classes.
#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

bool IsSoft(const OpView& op) {
  return op.op().schema()->FindDeclared("soft_label") && op.Bool("soft_label");
}

// The op's Label, for scores whose classes lie along `axis`. A hard label is the number of a class,
// and a soft one has a share for each.
struct Labels {
  Labels(const OpTerms& op, const Shape& scores, int64_t class_axis)
      : axis(OrRaise(NormalizeAxis(class_axis, static_cast<int>(scores.size())))),
        soft(IsSoft(op)),
        shape(scores),
        rows(scores) {
    rows[axis] = 1;
    label = InShape(op, "Label", soft ? shape : rows);
    if (soft) return;
    Require(IsInteger(label.dtype()), "Label is ", op.Input("Label"), ", but should hold integers");
    label = Convert(label, DType::kI64);
    if (op.op().schema()->FindDeclared("ignore_index")) ignored = label == op.Int("ignore_index");
  }

  Term UnlessIgnored(Term x) const { return ignored ? Select(ignored, 0, x) : x; }
  // These two are for hard labels.
  Term Picked(Term scores) const { return TakeAlong(scores, UnlessIgnored(label), axis); }
  Term IsLabel() const { return Iota(label.emitter(), shape, axis) == label; }
  // `x` times each class's share. A share of 0 hides an infinity.
  Term Weighted(Term x) const {
    return soft ? Select(label == 0, 0, label * x) : UnlessIgnored(Select(IsLabel(), x, 0));
  }
  Term Entropy(Term logarithms) const {
    return soft ? -Sum(Weighted(logarithms), {axis}, true) : UnlessIgnored(-Picked(logarithms));
  }

  int axis;
  bool soft;
  Shape shape;
  Shape rows;  // The shape with a single class.
  Term label;
  Term ignored;
};

// Paddle keeps a loss finite.
Term FiniteLog(Term probability) { return Clamp(Log(probability), -1e20, 1e20); }

absl::Status InferSoftmaxLoss(ShapeContext& op) {
  const Type scores = op.Has("Logits") ? op.Input("Logits") : op.Input("Softmax");
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("axis"), scores.rank()));
  Dims rows = scores.dims();
  rows[axis] = 1;
  OARLOCK_REQUIRE(scores.dim(axis) != 0 || std::ranges::count(rows, 0) > 0, "the scores are ",
                  scores, ", which has no classes");
  op.Set("Softmax", scores);
  op.Set("Logits@GRAD", scores);
  op.Set("Loss", scores.WithDims(rows));
  const Type label = op.Input("Label");
  const bool soft = op.Bool("soft_label");
  OARLOCK_REQUIRE(soft ? label.dtype() == scores.dtype() : IsInteger(label.dtype()), "Label is ",
                  label, ", but should hold ", soft ? "floats like the scores" : "integers");
  OARLOCK_RETURN_IF_ERROR(RequireElements(op, "Label", soft ? scores.size() : Product(rows)));
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Loss@GRAD", scores.dtype()));
  return RequireElements(op, "Loss@GRAD", Product(rows));
}

// The loss comes from the logits, since a probability may be too small for its type.
void SoftmaxLoss(BodyContext& op) {
  const Term x = op.In("Logits");
  const Labels labels(op, ShapeOf(x), op.Int("axis"));
  const Term logarithms = op.Bool("use_softmax") ? LogProbabilities(x, labels.axis) : FiniteLog(x);
  op.Set("Softmax", op.Bool("use_softmax") ? Exp(logarithms) : x);
  op.Set("Loss", labels.Entropy(logarithms));
}

void SoftmaxLossGradient(BodyContext& op) {
  const Term p = op.In("Softmax");
  const Labels labels(op, ShapeOf(p), op.Int("axis"));
  const Term dloss = InShape(op, "Loss@GRAD", labels.rows);
  if (!op.Bool("use_softmax")) return op.Set("Logits@GRAD", labels.Weighted(-dloss / p));
  // Soft labels need not add up to 1.
  const Term excess = labels.soft ? p * Sum(labels.label, {labels.axis}, true) - labels.label
                                  : p - Convert(labels.IsLabel(), p.dtype());
  op.Set("Logits@GRAD", labels.UnlessIgnored(excess * dloss));
}

// The label's class is given the cosine of a wider angle.
void MarginLoss(BodyContext& op) {
  if (op.Int("nranks") != 1) Raise(Unsupported("classes on several ranks are not supported"));
  const Term x = op.In("Logits");
  const Labels labels(op, ShapeOf(x), -1);
  Term own = labels.Picked(x);
  if (op.Float("margin1") != 1 || op.Float("margin2") != 0)
    own = Scalar1("cos", Scalar1("acos", own) * op.Float("margin1") + op.Float("margin2"));
  const Term scores = Select(labels.IsLabel(), own - op.Float("margin3"), x) * op.Float("scale");
  op.Set("Softmax", Exp(LogProbabilities(scores, -1)));
  op.Set("Loss", labels.Entropy(LogProbabilities(scores, -1)));
}

void CrossEntropy(BodyContext& op) {
  const Term x = op.In("X");
  const Labels labels(op, ShapeOf(x), -1);
  const Term loss = labels.soft ? labels.Entropy(FiniteLog(x))
                                : labels.UnlessIgnored(-FiniteLog(labels.Picked(x)));
  // A label without the last axis gives a loss without it.
  op.Set("Y", op.In("Label").rank() == x.rank() - 1 ? Squeeze(loss, -1) : loss);
  if (!op.op().schema()->FindOutput("MatchX")) return;
  op.Set("MatchX", labels.UnlessIgnored(labels.Picked(x)));
  op.Set("XShape", Full(op, 0, x.dtype(), Joined({labels.shape, {0}})));
}

void CrossEntropyGradient(BodyContext& op) {
  const bool matched = op.Has("MatchX");
  const Term like = op.In(matched ? "XShape" : "X");
  const Labels labels(op, ShapeOf(like, 0, like.rank() - matched), -1);
  const Term p = matched ? InShape(op, "MatchX", labels.rows) : like;
  op.Set("X@GRAD", labels.Weighted(-InShape(op, "Y@GRAD", labels.rows) / p));
}

// The mean over the other classes of -log(sigmoid(the label's score - theirs)).
void PairwiseRanking(BodyContext& op) {
  const Term x = op.In("X");
  const Labels labels(op, ShapeOf(x), -1);
  Require(x.dim(-1) != 0, "X has no classes");
  const Term lead = x - labels.Picked(x);
  const Term losses = Select(labels.IsLabel(), 0, Max(lead, 0) + SoftTail(lead));
  op.Set("Y", Sum(losses, {-1}, true) / (Length(x, -1) - 1));
}

// The weight of each row's class in nll_loss.
Term RowWeights(const OpTerms& op, const Labels& labels) {
  const std::string_view how = op.String("reduction");
  Require(how == "none" || how == "mean" || how == "sum", "the reduction '", how, "' is unknown");
  if (!op.Has("Weight")) return labels.UnlessIgnored(Full(op, 1, op.In("X").dtype(), labels.rows));
  const Term weights = InShape(op, "Weight", {labels.shape[1]});
  return labels.UnlessIgnored(Gather(weights, {labels.UnlessIgnored(labels.label)}));
}

void Likelihood(BodyContext& op) {
  const Labels labels(op, ShapeOf(op.In("X")), 1);
  const Term weights = RowWeights(op, labels);
  const Term losses = labels.Entropy(op.In("X")) * weights;
  const bool each = op.String("reduction") == "none";
  const Term total = each ? Full(op, 0, weights.dtype()) : Sum(weights, AllAxes(weights));
  const Term loss = each ? Squeeze(losses, 1) : Sum(losses, AllAxes(losses));
  op.Set("Total_weight", total);
  op.Set("Out", op.String("reduction") == "mean" ? loss / Select(total == 0, 1, total) : loss);
}

void LikelihoodGradient(BodyContext& op) {
  const Labels labels(op, ShapeOf(op.In("X")), 1);
  Term slope = InShape(op, "Out@GRAD", op.String("reduction") == "none" ? labels.rows : Shape());
  if (op.String("reduction") == "mean") slope = slope / InShape(op, "Total_weight", {});
  op.Set("X@GRAD", labels.Weighted(-slope * RowWeights(op, labels)));
}

void Accuracy(BodyContext& op) {
  const Term indices = Convert(op.In("Indices"), DType::kI64);
  Require(indices.rank() == 2, "Indices is ", op.Input("Indices"), ", but should have rank 2");
  const Term hits = Convert(indices == Labels(op, ShapeOf(indices), 1).label, DType::kI32);
  const Term correct = Sum(Min(Sum(hits, {1}), 1), {0});
  op.Set("Correct", correct);
  op.Set("Total", Full(op, Length(indices, 0), DType::kI32));
  op.Set("Accuracy", Convert(correct, DType::kF32) / Max(Length(indices, 0), 1));
}

// Logits is [steps, sequences, classes]. The form with LoD has no lengths, and rank 2.
absl::Status InferCtc(ShapeContext& op) {
  const Type logits = op.Input("Logits");
  const bool padded = op.Has("LogitsLength");
  OARLOCK_REQUIRE(logits.rank() == (padded ? 3 : 2), "Logits is ", logits,
                  ", but should have rank ", padded ? 3 : 2);
  const Dim sequences = padded ? logits.dim(1) : kDynamic;
  op.Set("Loss", logits.WithDims({sequences, 1}));
  op.Set("WarpCTCGrad", padded ? logits : logits.WithDims({kDynamic, kDynamic, logits.dim(1)}));
  op.Set("Logits@GRAD", logits);
  const Type label = op.Input("Label");
  OARLOCK_REQUIRE(!label || !padded || (label.rank() == 2 && Equate(label.dim(0), sequences)),
                  "Label is ", label, ", but Logits is ", logits);
  return RequireElements(op, "LogitsLength LabelLength Loss@GRAD", sequences);
}

void CtcGradient(BodyContext& op) {
  if (!op.Has("LogitsLength")) Raise(Unsupported("LoD in place of LogitsLength is not supported"));
  const Shape per_sequence = {Length(op.In("Logits"), 1), 1};
  Term weight = InShape(op, "Loss@GRAD", per_sequence);
  if (op.Bool("norm_by_times"))
    weight = weight / Convert(InShape(op, "LogitsLength", per_sequence), weight.dtype());
  op.Set("Logits@GRAD", InLike(op, "WarpCTCGrad", op.In("Logits")) * weight);
}

Schema& DefineLoss(std::string_view type, std::string_view scores, std::string_view outputs) {
  return Define(type).In(scores).In("Label").Out(outputs).Takes(scores, kReals);
}

}  // namespace

OARLOCK_SCHEMAS {
  Schema& softmax = DefineLoss("softmax_with_cross_entropy", "Logits", "Softmax Loss")
                        .Attr("soft_label", false)
                        .Attr("use_softmax", true)
                        .Attr("numeric_stable_mode", true)
                        .Attr("ignore_index", -100)
                        .Attr("axis", -1)
                        .Infer(InferSoftmaxLoss)
                        .Body(SoftmaxLoss)
                        .InPlace("Logits", "Softmax");
  // Paddle 1 also lists the last two.
  DefineGradientOp(softmax, "Label Softmax Loss@GRAD Loss? Softmax@GRAD?", "Logits@GRAD",
                   SoftmaxLossGradient)
      .Infer(InferSoftmaxLoss)
      .Takes("Softmax", kReals)
      .ShapeOnly("Loss Softmax@GRAD")
      .MayBeUndefined("Softmax@GRAD")
      .InPlace("Softmax", "Logits@GRAD");

  constexpr OpPredicate kSpansRanks = [](const OpView& op) { return op.Int("nranks") != 1; };
  Schema& margin = DefineLoss("margin_cross_entropy", "Logits", "Softmax Loss")
                       .Attr("return_softmax", false)
                       .Attr("ring_id", 0)
                       .Attr("rank", 0)
                       .Attr("nranks", 1)
                       .Attr("margin1", 1.0)
                       .Attr("margin2", 0.5)
                       .Attr("margin3", 0.0)
                       .Attr("scale", 64.0)
                       .HasEffect(Effect::kCollective, kSpansRanks)
                       .Body(MarginLoss);
  DefineDerivedGradient(margin, "Logits", "Loss").HasEffect(Effect::kCollective, kSpansRanks);

  Schema& entropy = DefineLoss("cross_entropy", "X", "Y")
                        .Attr("soft_label", false)
                        .Attr("ignore_index", -100)
                        .Body(CrossEntropy);
  DefineGradientOp(entropy, "X Label Y@GRAD", "X@GRAD", CrossEntropyGradient).Takes("X", kReals);
  DefineLoss("cross_entropy2", "X", "Y XShape MatchX")
      .Attr("ignore_index", -100)
      .Auxiliary("XShape MatchX")
      .Body(CrossEntropy)
      .Differentiable();
  DefineWithAttrsOf("cross_entropy_grad2", "cross_entropy2")
      .In("Label MatchX XShape Y@GRAD")
      .Out("X@GRAD")
      .Takes("MatchX", kReals)
      .ShapeOnly("XShape")
      .Body(CrossEntropyGradient)
      .Is(Role::kGradient)
      .gradient_of = "cross_entropy2";

  DefineDerivedGradient(DefineLoss("bpr_loss", "X", "Y").Body(PairwiseRanking), "X", "Y");

  Schema& likelihood = DefineLoss("nll_loss", "X", "Out Total_weight")
                           .In("Weight?")
                           .Attr("ignore_index", int64_t{-100})
                           .Attr("reduction", "mean")
                           .Auxiliary("Total_weight")
                           .Body(Likelihood);
  DefineGradientOp(likelihood, "X Label Weight? Total_weight Out@GRAD", "X@GRAD",
                   LikelihoodGradient)
      .Takes("X", kReals)
      .ShapeOnly("X");

  Schema& ctc = DefineLoss("warpctc", "Logits", "Loss WarpCTCGrad")
                    .In("LogitsLength? LabelLength?")
                    .Attr("blank", 0)
                    .Attr("norm_by_times", false)
                    .Auxiliary("WarpCTCGrad")
                    .Infer(InferCtc)
                    .Opaque("a loop over the steps of each sequence")
                    .InPlace("Logits", "WarpCTCGrad");
  DefineGradientOp(ctc, "Logits LogitsLength? WarpCTCGrad Loss@GRAD", "Logits@GRAD", CtcGradient)
      .Infer(InferCtc)
      .Takes("Logits", kReals)
      .ShapeOnly("Logits")
      .InPlace("WarpCTCGrad", "Logits@GRAD");

  Define("accuracy")
      .In("Out Indices Label")
      .Out("Accuracy Correct Total")
      .Takes("Indices", kIntegers)
      .ShapeOnly("Out")
      .Body(Accuracy);
}

}  // namespace oarlock::elementwise
