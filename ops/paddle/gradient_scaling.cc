// Ops that scale gradients before an optimizer sees them.
#include "ops/paddle/training.h"

namespace oarlock::elementwise {
namespace {

using enum AttrKind;

void ClipByNorm(BodyContext& op) {
  const Term norm = EuclideanNorm(op.In("X"));
  const double limit = op.Float("max_norm");
  op.Set("Out", op.In("X") * Select(norm <= limit, 1, limit / norm));
}

// X lists every gradient of a model, so this is much quicker than the bodies.
absl::Status InferEach(ShapeContext& op) {
  OARLOCK_REQUIRE(op.OutputCount("Out") == op.InputCount("X"), "X and Out differ in length");
  for (int i = 0; i < op.InputCount("X"); ++i) op.Set("Out", i, op.Input("X", i));
  op.Set("FoundInfinite", Type(DType::kBool, {1}));
  op.Set("LossScaling", op.Input("PrevLossScaling"));
  op.Set("OutGoodSteps", op.Input("InGoodSteps"));
  op.Set("OutBadSteps", op.Input("InBadSteps"));
  return RequireElements(
      op, "Scale FoundInfinite PrevLossScaling InGoodSteps InBadSteps StopUpdate", 1);
}

// From the first tensor that is not finite, Paddle multiplies by 0.
void Unscale(BodyContext& op) {
  const Term factor = 1 / Reshape(op.In("Scale"), {});
  Term found = Full(op, 0, DType::kBool);
  for (int i = 0; i < op.InputCount("X"); ++i) {
    const Term x = op.In("X", i);
    const DType wide = AtLeastF32(x.dtype());
    found = found | IsNan(Sum(x * 0, AllAxes(x)));  // Only a finite number times 0 is 0.
    op.Set("Out", i,
           Convert(Convert(x, wide) * Select(found, 0, Convert(factor, wide)), x.dtype()));
  }
  op.Set("FoundInfinite", Reshape(found, {1}));
}

void UpdateLossScaling(BodyContext& op) {
  const auto number = [&](std::string_view slot) { return Reshape(op.In(slot), {}); };
  const Term found = Convert(number("FoundInfinite"), DType::kBool);
  const Term stop = NumberFrom(op, DType::kBool, "stop_update", "StopUpdate");
  const auto set = [&](std::string_view output, std::string_view input, Term next) {
    op.Set(output, Reshape(Select(stop, number(input), next), ShapeOf(op.In(input))));
  };
  const Term scale = number("PrevLossScaling");
  const Term good = Select(found, 0, number("InGoodSteps") + 1);
  const Term bad = Select(found, number("InBadSteps") + 1, 0);
  const Term grows = ~found & (good == op.Int("incr_every_n_steps"));
  const Term shrinks = found & (bad == op.Int("decr_every_n_nan_or_inf"));
  const Term larger = scale * op.Float("incr_ratio");
  set("LossScaling", "PrevLossScaling",
      Select(shrinks, Max(scale * op.Float("decr_ratio"), 1),
             Select(grows & (Abs(larger) < kInf), larger, scale)));
  set("OutGoodSteps", "InGoodSteps", Select(grows, 0, good));
  set("OutBadSteps", "InBadSteps", Select(shrinks, 0, bad));
  for (int i = 0; i < op.InputCount("X"); ++i) op.Set("Out", i, Select(found, 0, op.In("X", i)));
}

}  // namespace

OARLOCK_SCHEMAS {
  Define("clip_by_norm")
      .In("X")
      .Out("Out")
      .RequiredAttr("max_norm", kFloat)
      .Takes("X", kReals)
      .Body(ClipByNorm)
      .InPlace("X", "Out");
  Define("check_finite_and_unscale")
      .In("X* Scale")
      .Out("Out* FoundInfinite")
      .Takes("X Scale", kReals)
      .Infer(InferEach)
      .Body(Unscale)
      .InPlace("X", "Out");
  Schema& scaling = Define("update_loss_scaling")
                        .In("X* FoundInfinite PrevLossScaling InGoodSteps InBadSteps StopUpdate?")
                        .Out("Out* LossScaling OutGoodSteps OutBadSteps")
                        .RequiredAttr("incr_every_n_steps", kInt)
                        .RequiredAttr("decr_every_n_nan_or_inf", kInt)
                        .RequiredAttr("incr_ratio", kFloat)
                        .RequiredAttr("decr_ratio", kFloat)
                        .Attr("stop_update", false)
                        .Takes("X PrevLossScaling", kReals)
                        .Infer(InferEach)
                        .Body(UpdateLossScaling)
                        .Is(Trait::kRoundsAsStored);  // The scale stops short of overflow.
  for (const auto& [input, output] : {std::pair("X", "Out"),
                                      {"PrevLossScaling", "LossScaling"},
                                      {"InGoodSteps", "OutGoodSteps"},
                                      {"InBadSteps", "OutBadSteps"}}) {
    scaling.Tied(input, output).InPlace(input, output);
  }
}

}  // namespace oarlock::elementwise
