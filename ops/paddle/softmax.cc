// softmax, its logarithm, and its masked forms.
#include "ir/axis_rule.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

absl::Status InferSoftmax(ShapeContext& op) {
  const Type x = op.Input(op.Has("X") ? "X" : "Out");
  OARLOCK_RETURN_IF_ERROR(NormalizeAxis(op.Int("axis"), std::max(x.rank(), 1)).status());
  op.Set("Out", x);
  op.Set("X@GRAD", x);
  return elementwise::RequireElementsOf(op, "Out@GRAD", x.dims());
}

Term Softmax(Term given, int64_t axis, bool logarithm = false) {
  if (given.rank() == 0) return FullLike(given, logarithm ? 0 : 1);
  const Term x = Wide(given);
  const Term shifted = x - StopGradient(Reduce(x, Combine::kMax, {axis}, true));
  if (!logarithm) return Like(Exp(shifted) / Sum(Exp(shifted), {axis}, true), given);
  // The sum less its leading 1, which would round the logarithm of a sure class to zero.
  const Term top = shifted == 0;
  const Term rest = Sum(Select(top, Expm1(shifted), Exp(shifted)), {axis}, true) +
                    (Sum(Convert(top, x.dtype()), {axis}, true) - 1);
  return Like(shifted - Log1p(rest), given);
}

void SetGradient(BodyContext& op, Term out, int64_t axis, bool logarithm = false) {
  const Term y = Wide(out);
  const Term dy = Like(op.In("Out@GRAD"), y);
  const Term dx = y.rank() == 0 ? FullLike(y, 0)
                  : logarithm   ? dy - Exp(y) * Sum(dy, {axis}, true)
                                : (dy - Sum(dy * y, {axis}, true)) * y;
  op.Set("X@GRAD", Like(dx, out));
}

void DefineMasked(const std::string& type, std::string_view inputs, const char* saved,
                  Term (*masked)(BodyContext&, Term x)) {
  Define(type)
      .In(inputs)
      .Out("Out")
      .Takes(inputs, kReals)
      .Differentiable()
      .Body([=](BodyContext& op) {
        const Term x = op.In("X");
        RequireShape(op, "X", Dims(4, kDynamic));
        op.Set("Out", Like(Softmax(masked(op, Wide(x)), -1), x));
      });
  Define(type + "_grad").In(saved).In("Out@GRAD").Out("X@GRAD").Body([=](BodyContext& op) {
    SetGradient(op, op.In(saved), -1);
  });
}

constexpr AxisRule kSoftmaxAxes = {.carried = "X Out", .axes_attr = "axis"};

}  // namespace

OARLOCK_SCHEMAS {
  for (const bool logarithm : {false, true}) {
    const std::string type = logarithm ? "log_softmax" : "softmax";
    Define(type)
        .In("X")
        .Out("Out")
        .Takes("X", kReals)
        .Attr("axis", -1)
        .Infer(InferSoftmax)
        .Body(
            [=](BodyContext& op) { op.Set("Out", Softmax(op.In("X"), op.Int("axis"), logarithm)); })
        .Axes(kSoftmaxAxes)
        .InPlace("X", "Out")
        .Differentiable();
    DefineWithAttrsOf(type + "_grad", type)
        .In("Out Out@GRAD")
        .Out("X@GRAD")
        .Infer(InferSoftmax)
        .Body([=](BodyContext& op) { SetGradient(op, op.In("Out"), op.Int("axis"), logarithm); })
        .Axes(kSoftmaxAxes)
        .InPlace("Out@GRAD", "X@GRAD");
  }
  DefineMasked("fused_softmax_mask", "X Mask", "Softmax", [](BodyContext& op, Term x) {
    return x + Full(op, op.In("Mask"), x.dtype(), ShapeOf(x));
  });
  DefineMasked("fused_softmax_mask_upper_triangle", "X", "Out", [](BodyContext&, Term x) {
    return Select(IotaLike(x, 3) <= IotaLike(x, 2), x, -kInf);
  });
}

}  // namespace oarlock::layers
