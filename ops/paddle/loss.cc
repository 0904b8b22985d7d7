// Losses that compare two tensors element by element or row by row.
#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

void SigmoidEntropy(BodyContext& op) {
  const Term x = op.In("X");
  const Term label = InLike(op, "Label", x);
  // Paddle's Python makes this operand of the user's weight w, as 1 + (w - 1) * label.
  const Term weight = op.Has("pos_weight") ? InLike(op, "pos_weight", x) : Full(op, 1, x.dtype());
  const Term counts = Scalar1("trunc", label) != op.Int("ignore_index");
  Term loss = Select(x > 0, 1 - label, 1 - weight - label) * x + SoftTail(x) * weight;
  if (op.Bool("normalize")) loss = loss / Max(Sum(Convert(counts, x.dtype()), AllAxes(x)), 1);
  op.Set("Out", Select(counts, loss, 0));
}

void LogLoss(BodyContext& op) {
  const Term p = op.In("Predicted");
  const Term label = InLike(op, "Labels", p);
  const double epsilon = op.Float("epsilon");
  op.Set("Loss", -label * Log(p + epsilon) - (1 - label) * Log(1 - p + epsilon));
}

void BinaryEntropy(BodyContext& op) {
  const Term x = op.In("X");
  const Term label = InLike(op, "Label", x);
  op.Set("Out", (label - 1) * Max(Log1p(-x), -100) - label * Max(Log(x), -100));
}

// It stays finite at 0 and 1, where the loss is capped.
void BinaryEntropyGradient(BodyContext& op) {
  const Term x = op.In("X");
  const Term slope = (x - InLike(op, "Label", x)) / Max((1 - x) * x, 1e-12);
  op.Set("X@GRAD", InLike(op, "Out@GRAD", x) * slope);
}

// What kldiv_loss divides its sum by.
Size DivergenceCount(const OpTerms& op) {
  const std::string_view how = op.String("reduction");
  Require(how == "none" || how == "mean" || how == "sum" || how == "batchmean", "the reduction '",
          how, "' is unknown");
  if (how == "mean") return Count(ShapeOf(op.In("X")));
  return how == "batchmean" && op.In("X").rank() > 0 ? Length(op.In("X"), 0) : 1;
}

void Divergence(BodyContext& op) {
  const Term target = InLike(op, "Target", op.In("X"));
  const Term each = Select(target <= 0, 0, target * (Log(target) - op.In("X")));
  const bool reduces = op.String("reduction") != "none";
  op.Set("Loss", reduces ? Sum(each, AllAxes(each)) / DivergenceCount(op) : each);
}

void DivergenceGradient(BodyContext& op) {
  const Term target = InLike(op, "Target", op.In("X"));
  const Term dloss =
      InShape(op, "Loss@GRAD", op.String("reduction") == "none" ? ShapeOf(target) : Shape());
  op.Set("X@GRAD", Select(target <= 0, 0, -target * (dloss / DivergenceCount(op))));
}

// Half the square up to `delta`, and a straight line beyond.
Term Huber(Term x, double delta) {
  return Select(Abs(x) <= delta, 0.5 * x * x, delta * (Abs(x) - 0.5 * delta));
}

void HuberLoss(BodyContext& op) {
  const Term residual = InLike(op, "Y", op.In("X")) - op.In("X");
  op.Set("Residual", residual);
  op.Set("Out", Huber(residual, op.Float("delta")));
}

void HuberGradient(BodyContext& op) {
  const Term residual = op.In("Residual");
  const double delta = op.Float("delta");
  const Term dy = InLike(op, "Out@GRAD", residual) * Clamp(residual, -delta, delta);
  op.Set("X@GRAD", -dy);
  op.Set("Y@GRAD", dy);
}

// -1 for the label 0, and 1 for the label 1.
Term Side(const OpTerms& op, std::string_view slot, Term x) { return 2 * InLike(op, slot, x) - 1; }

void Hinge(BodyContext& op) {
  op.Set("Loss", Max(1 - op.In("Logits") * Side(op, "Labels", op.In("Logits")), 0));
}

void ModifiedHuber(BodyContext& op) {
  const Term margin = op.In("X") * Side(op, "Y", op.In("X"));
  op.Set("IntermediateVal", margin);
  op.Set("Out", 2 * Huber(Max(1 - margin, 0), 2));
}

void ModifiedHuberGradient(BodyContext& op) {
  const Term margin = op.In("IntermediateVal");
  const Term slope = -2 * Clamp(1 - margin, 0, 2) * Side(op, "Y", margin);
  op.Set("X@GRAD", InLike(op, "Out@GRAD", margin) * slope);
}

void Rank(BodyContext& op) {
  const Term lead = op.In("Left") - InLike(op, "Right", op.In("Left"));
  const Term label = InLike(op, "Label", lead);
  op.Set("Out", Select(lead > 0, 1 - label, -label) * lead + SoftTail(lead));
}

void Identity(BodyContext& op) {
  const Term x = op.In("X");
  const int64_t how = op.Int("reduction");
  Require(how >= 0 && how <= 2, "reduction is ", how, ", not 0 (sum), 1 (mean) or 2 (none)");
  op.Set("Out", how == 0 ? Sum(x, AllAxes(x)) : how == 1 ? Mean(x, AllAxes(x)) : x);
}

Term AsRows(const OpTerms& op, std::string_view slot) {
  const Term x = op.In(slot);
  Require(x.rank() >= 2, slot, " is ", x.type(), ", but should have rank 2 or more");
  return ReshapeAxes(x, 1, x.rank(), {Count(ShapeOf(x, 1, x.rank()))});
}

void SmoothL1(BodyContext& op) {
  const Term x = AsRows(op, "X");
  const auto weighted = [&](Term term, std::string_view slot) {
    return op.Has(slot) ? term * InLike(op, slot, x) : term;
  };
  const double steepness = op.Float("sigma") * op.Float("sigma");
  const Term difference = weighted(x - InLike(op, "Y", x), "InsideWeight");
  const Term size = Abs(difference);
  const Term loss =
      Select(size < 1 / steepness, 0.5 * steepness * size * size, size - 0.5 / steepness);
  op.Set("Diff", Reshape(difference, ShapeOf(op.In("X"))));
  op.Set("Out", Sum(weighted(loss, "OutsideWeight"), {1}, true));
}

// Y may have one row for all of X's.
void Cosine(BodyContext& op) {
  const Term x = AsRows(op, "X");
  const Term y = AsRows(op, "Y");
  Require(Equate(x.dim(1), y.dim(1)), "cannot compare the rows of ", op.Input("X"), " and ",
          op.Input("Y"));
  const auto norm = [](Term rows) { return Sqrt(Sum(Square(rows), {1}, true)); };
  const Term products = Sum(x * BroadcastTo(y, ShapeOf(x)), {1}, true);
  op.Set("XNorm", norm(x));
  op.Set("YNorm", norm(y));
  op.Set("Out", products / (norm(x) * BroadcastTo(norm(y), ShapeOf(products))));
}

void LabelSmooth(BodyContext& op) {
  const Term x = op.In("X");
  Require(x.rank() >= 1, "X is ", x.type(), ", which has no classes");
  const Term prior = op.Has("PriorDist")
                         ? Convert(InShape(op, "PriorDist", {Length(x, -1)}), x.dtype())
                         : Full(op, 1, x.dtype()) / Length(x, -1);
  op.Set("Out", x * (1 - op.Float("epsilon")) + prior * op.Float("epsilon"));
}

Schema& DefineLoss(std::string_view type, std::string_view inputs, std::string_view outputs,
                   BodyRule body) {
  Schema& schema = Define(type).In(inputs).Out(outputs).Body(std::move(body));
  return schema.Takes(schema.inputs[0].name.str(), kReals);
}

}  // namespace

OARLOCK_SCHEMAS {
  Schema& sigmoid =
      DefineLoss("sigmoid_cross_entropy_with_logits", "X Label pos_weight?", "Out", SigmoidEntropy)
          .Attr("normalize", false)
          .Attr("ignore_index", -100);
  DefineDerivedGradient(sigmoid.InPlace("X", "Out")).InPlace("Out@GRAD", "X@GRAD");

  Schema& log = DefineLoss("log_loss", "Predicted Labels", "Loss", LogLoss);
  DefineDerivedGradient(log.RequiredAttr("epsilon", AttrKind::kFloat), "Predicted", "Loss");

  Schema& binary = DefineLoss("bce_loss", "X Label", "Out", BinaryEntropy).InPlace("X", "Out");
  DefineGradientOp(binary, "X Label Out@GRAD", "X@GRAD", BinaryEntropyGradient)
      .InPlace("Out@GRAD", "X@GRAD");

  Schema& divergence =
      DefineLoss("kldiv_loss", "X Target", "Loss", Divergence).Attr("reduction", "mean");
  DefineGradientOp(divergence, "X Target Loss@GRAD", "X@GRAD", DivergenceGradient).ShapeOnly("X");

  Schema& huber = DefineLoss("huber_loss", "X Y", "Out Residual", HuberLoss)
                      .RequiredAttr("delta", AttrKind::kFloat)
                      .Auxiliary("Residual");
  DefineGradientOp(huber, "Residual Out@GRAD", "X@GRAD Y@GRAD", HuberGradient);

  Schema& modified = DefineLoss("modified_huber_loss", "X Y", "IntermediateVal Out", ModifiedHuber)
                         .Auxiliary("IntermediateVal");
  DefineGradientOp(modified, "Y IntermediateVal Out@GRAD", "X@GRAD", ModifiedHuberGradient);

  DefineDerivedGradient(DefineLoss("hinge_loss", "Logits Labels", "Loss", Hinge), "Logits", "Loss");
  DefineDerivedGradient(DefineLoss("rank_loss", "Label Left Right", "Out", Rank), "Left Right");
  DefineDerivedGradient(DefineLoss("identity_loss", "X", "Out", Identity).Attr("reduction", 1));

  Schema& smooth = DefineLoss("label_smooth", "X PriorDist?", "Out", LabelSmooth)
                       .Attr("epsilon", 0.0)
                       .InPlace("X", "Out");
  DefineGradientOp(smooth, "Out@GRAD", "X@GRAD", [](BodyContext& op) {
    op.Set("X@GRAD", op.In("Out@GRAD") * (1 - op.Float("epsilon")));
  }).InPlace("Out@GRAD", "X@GRAD");

  // Paddle 2.6 has dropped these two, which older programs use.
  DefineLoss("cos_sim", "X Y", "Out XNorm YNorm", Cosine).Auxiliary("XNorm YNorm");
  DefineLoss("smooth_l1_loss", "X Y InsideWeight? OutsideWeight?", "Diff Out", SmoothL1)
      .Attr("sigma", 1.0)
      .Auxiliary("Diff");
}

}  // namespace oarlock::elementwise
