// Running sums, products and extremes along an axis.
#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/reduce.h"

namespace oarlock::elementwise {
namespace {

using enum Combine;

absl::Status InferRunningSum(ShapeContext& op) {
  const Type x = op.Input("X");
  const Type out = op.Bool("flatten") ? x.WithDims({Product(x.dims())}) : x;
  op.Set("Out", out);
  op.Set("X@GRAD", x);
  OARLOCK_RETURN_IF_ERROR(RequireAlike(op, "X Out Out@GRAD"));
  const std::optional<int64_t> axis = op.IntFrom("axis");
  return axis ? SplitAround(out.dims(), *axis).status() : absl::OkStatus();
}

Term Shifted(Term x, int64_t axis, const Size& by, const Arg& filling) {
  return SliceAxis(PadAxis(x, axis, by, 0, filling), axis, 0, Length(x, axis));
}

// Applies the attributes of cumsum to `scan`, whose sum of nothing is `empty`.
Term Running(const OpView& op, Term given, bool reverse, const Arg& empty,
             Term (*scan)(Term, int64_t axis)) {
  Term x = op.Bool("flatten") ? Flatten(given) : WithAnAxis(given);
  const Dims axes = KnownInts(op, "axis");
  Require(axes.size() == 1, "axis must have one element");
  const int64_t axis = axes[0];
  const Dims turned = reverse ? axes : Dims();
  x = scan(Reverse(x, turned), axis);
  x = Reverse(op.Bool("exclusive") ? Shifted(x, axis, 1, empty) : x, turned);
  return op.Bool("flatten") ? x : Reshape(x, ShapeOf(given));
}

Term Sums(Term x, int64_t axis) { return Scan(x, kAdd, axis); }

// No one shift keeps every exponential in range, so each round joins spans of twice the length.
Term LogSums(Term x, int64_t axis) {
  const Size length = Length(x, axis);
  for (int round = 0; round < Halvings(Max(length - 1, 0)); ++round) {
    const Term earlier = Shifted(x, axis, Min(int64_t{1} << round, length), -kInf);
    const Term larger = StopGradient(Max(x, earlier));
    const Term shift = Select(IsInf(larger), 0, larger);
    x = shift + Log(Exp(x - shift) + Exp(earlier - shift));
  }
  return x;
}

void CumSumGradient(BodyContext& op) {
  const Shape shape = ShapeOf(op.In("X"));
  const Term dy = Reshape(op.In("Out@GRAD"), shape);
  op.Set("X@GRAD", Reshape(Running(op, dy, !op.Bool("reverse"), 0, Sums), shape));
}

void CumProd(BodyContext& op) {
  op.Set("Out", Reshape(Scan(WithAnAxis(op.In("X")), kMul, op.Int("dim")), ShapeOf(op.In("X"))));
}

// Of equal extremes the last counts.
void RunningExtreme(BodyContext& op) {
  const Term x = WithAnAxis(op.In("x"));
  const int64_t axis = op.Int("axis");
  const Term out = Scan(x, op.type() == "cummax" ? kMax : kMin, axis);
  const Term places = Scan(Select((x == out) | IsNan(x), IotaLike(x, axis), 0), kMax, axis);
  op.Set("out", Reshape(out, ShapeOf(op.In("x"))));
  op.Set("indices", Reshape(Convert(places, IndexType(op)), ShapeOf(op.In("x"))));
}

Schema& DefineRunningSum(std::string_view type) {
  Schema& schema = Define(type).In("X").Out("Out").Attr("axis", -1).Attr("flatten", false);
  return schema.Attr("exclusive", false).Attr("reverse", false).Infer(InferRunningSum);
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineRunningSum("cumsum").InPlace("X", "Out").Differentiable().Body([](BodyContext& op) {
    op.Set("Out", Running(op, op.In("X"), op.Bool("reverse"), 0, Sums));
  });
  DefineWithAttrsOf("cumsum_grad", "cumsum")
      .In("X Out? Out@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("X Out")
      .Infer(InferRunningSum)
      .Body(CumSumGradient)
      .InPlace("Out@GRAD", "X@GRAD");
  DefineDerivedGradient(
      DefineRunningSum("logcumsumexp").Takes("X", kReals).Body([](BodyContext& op) {
        op.Set("Out", Running(op, op.In("X"), op.Bool("reverse"), -kInf, LogSums));
      }))
      .Infer(InferRunningSum);
  DefineDerivedGradient(Define("cumprod")
                            .In("X")
                            .Out("Out")
                            .RequiredAttr("dim", AttrKind::kInt)
                            .Body(CumProd)
                            .InPlace("X", "Out"));
  for (const char* type : {"cummax", "cummin"}) {
    DefineDerivedGradient(Define(type)
                              .In("x")
                              .Out("out indices")
                              .Attr("axis", -1)
                              .Attr("dtype", 3)
                              .Body(RunningExtreme),
                          "x", "out");
  }
}

}  // namespace oarlock::elementwise
