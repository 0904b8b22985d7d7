// Normalisations by estimates that last from step to step: data_norm and spectral_norm.
#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

// With `slot_dim`, the columns come in slots whose first is a count of impressions. This gives 0
// for a slot without any, and otherwise `value`.
Term IfShown(const OpTerms& op, Term value) {
  const Term x = op.In("X");
  Require(x.rank() == 2, "X is ", x.type(), ", but should have rank 2");
  const int64_t width = op.Int("slot_dim");
  if (width <= 0) return value;
  Require(!IsKnown(x.dim(1)) || x.dim(1) % width == 0, "slot_dim ", width,
          " does not divide the columns of ", x.type());
  return Select(Abs(Gather(x, {Iota(op, {Length(x, 1)}) / width * width}, 1)) < 1e-7, 0, value);
}

Term PerColumn(const OpTerms& op, std::string_view slot) {
  return Convert(InShape(op, slot, {Length(op.In("X"), 1)}), op.In("X").dtype());
}

void DataNorm(BodyContext& op) {
  const Term means = PerColumn(op, "BatchSum") / PerColumn(op, "BatchSize");
  const Term scales = Sqrt(PerColumn(op, "BatchSize") / PerColumn(op, "BatchSquareSum"));
  Term y = (op.In("X") - means) * scales;
  if (op.Bool("enable_scale_and_shift")) y = y * PerColumn(op, "scale_w") + PerColumn(op, "bias");
  op.Set("Y", IfShown(op, y));
  op.Set("Means", means);
  op.Set("Scales", scales);
}

// The "gradients" of the statistics are this batch's own: sums, or with slots, means.
void DataNormGradient(BodyContext& op) {
  const Term x = op.In("X");
  const Term dy = IfShown(op, InLike(op, "Y@GRAD", x));
  const Term centred = x - PerColumn(op, "Means");
  const Term slope = dy * PerColumn(op, "Scales");
  op.Set("X@GRAD", op.Bool("enable_scale_and_shift") ? slope * PerColumn(op, "scale_w") : slope);
  op.Set("bias@GRAD", Sum(dy, {0}));
  op.Set("scale_w@GRAD", Sum(slope * centred, {0}));
  const Term count = Sum(IfShown(op, FullLike(x, 1)), {0});
  const auto statistic = [&](Term each) {
    const Term sum = Sum(IfShown(op, each), {0});
    return op.Int("slot_dim") > 0 ? sum / Max(count, 1) : sum;
  };
  op.Set("BatchSize@GRAD", statistic(FullLike(x, 1)));
  op.Set("BatchSum@GRAD", statistic(x));
  op.Set("BatchSquareSum@GRAD", statistic(Square(centred)) + count * op.Float("epsilon"));
}

// Divides by the largest singular value, which power iteration estimates from U and V.
void SpectralNorm(BodyContext& op) {
  constexpr int64_t kMostIterations = 256;
  const int64_t iterations = op.Int("power_iters");
  Require(iterations >= 0 && iterations <= kMostIterations, "power_iters is ", iterations,
          ", not from 0 to ", kMostIterations);
  const Term turned = MoveAxis(op.In("Weight"), op.Int("dim"), 0);
  const Term w = ReshapeAxes(turned, 1, turned.rank(), {Count(ShapeOf(turned, 1, turned.rank()))});
  const auto unit = [&](Term x) { return x / (EuclideanNorm(x) + op.Float("eps")); };
  Term u = InShape(op, "U", {Length(w, 0), 1});
  Term v = InShape(op, "V", {Length(w, 1), 1});
  for (int64_t i = 0; i < iterations; ++i) {
    v = unit(Dot(SwapAxes(w, 0, 1), u));
    u = unit(Dot(w, v));
  }
  op.Set("Out", op.In("Weight") / Sum(u * Dot(w, v), {0, 1}));
}

}  // namespace

OARLOCK_SCHEMAS {
  Schema& data_norm = Define("data_norm")
                          .In("scale_w? bias? X BatchSize BatchSum BatchSquareSum")
                          .Out("Y Means Scales")
                          .Attr("epsilon", 1e-4)
                          .Attr("slot_dim", -1)
                          .Attr("summary_decay_rate", 0.9999999)
                          .Attr("enable_scale_and_shift", false)
                          .Attr("data_layout", "NCHW")
                          .Attr("sync_stats", false)
                          .Takes("X", kReals)
                          .Auxiliary("Means Scales")
                          .Body(DataNorm)
                          .InPlace("X", "Y");
  // Only Paddle's GPU kernel updates the statistics.
  DefineGradientOp(data_norm,
                   "X Y@GRAD Means Scales scale_w? bias? BatchSize? BatchSum? BatchSquareSum?",
                   "X@GRAD BatchSize@GRAD BatchSum@GRAD BatchSquareSum@GRAD scale_w@GRAD bias@GRAD "
                   "BatchSize BatchSum BatchSquareSum",
                   DataNormGradient)
      .Unwritten("BatchSize BatchSum BatchSquareSum", [](const OpView&) { return true; });

  DefineDerivedGradient(Define("spectral_norm")
                            .In("Weight U V")
                            .Out("Out")
                            .Attr("dim", 0)
                            .Attr("power_iters", 1)
                            .Attr("eps", 1e-12)
                            .Takes("Weight", kReals)
                            .Body(SpectralNorm),
                        "Weight");
}

}  // namespace oarlock::elementwise
