// Ops on each element of one tensor that are no plain function: tests, scale, clip, cast and prelu.
#include "ops/paddle/unary.h"

#include <algorithm>

#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"
#include "ops/prim/size_arithmetic.h"

namespace oarlock::elementwise {
namespace {

constexpr std::pair<const char*, Term (*)(Term)> kTests[] = {
    {"isnan_v2", IsNan},
    {"isinf_v2", IsInf},
    {"isfinite_v2", IsFinite},
    {"logical_not", [](Term x) { return ~IsTrue(x); }},
};

std::vector<FormulaOp> ListOps() {
  std::vector<FormulaOp> ops = {
      {"scale", "scale", {"X", "ScaleTensor|scale", "bias"}},
      {"increment", "add", {"X", "step"}},
      {"pow", "pow", {"X", "FactorTensor|factor"}},
      {"pow_grad", "pow_grad", {"Out@GRAD", "X", "FactorTensor|factor"}, "X@GRAD"},
      {"clip", "clip", {"X", "Min|min", "Max|max"}},
      {"clip_grad", "clip_grad", {"Out@GRAD", "X", "Min|min", "Max|max"}, "X@GRAD"},
      {"prelu", "leaky_relu", {"X", "Alpha"}},
      {"sign", "sign", {"X"}},
      {"bitwise_not", "bitwise_not", {"X"}},
  };
  for (const auto& [type, test] : kTests) ops.push_back({type, type, {"X"}});
  std::ranges::move(FunctionOps(), std::back_inserter(ops));
  return ops;
}

// Of integers, the numbers too are cut to integers.
Term Scale(Term given, const OpTerms& op) {
  Term x = given.dtype() == DType::kBool ? Roomy(given) : given;
  const bool after = op.Bool("bias_after_scale");
  const auto biased = [&] {
    return op.FloatFrom("bias") == 0.0 ? x : x + NumberFrom(op, x.dtype(), "bias");
  };
  if (!after) x = biased();
  if (op.FloatFrom("scale", "ScaleTensor") != 1.0)
    x = x * NumberFrom(op, x.dtype(), "scale", "ScaleTensor");
  return Convert(after ? biased() : x, given.dtype());
}

// Paddle's Python leaves a bound's attribute out if it gives a tensor.
Term Bound(const OpTerms& op, std::string_view attr, std::string_view tensor) {
  Require(op.Has(tensor) || op.Find(attr), attr, " is missing");
  return NumberFrom(op, Roomy(op.In("X")).dtype(), attr, tensor);
}

Term Clip(Term x, const OpTerms& op) {
  return Convert(Clamp(Roomy(x), Bound(op, "min", "Min"), Bound(op, "max", "Max")), x.dtype());
}

void ClipGradient(BodyContext& op) {
  const Term x = Roomy(op.In("X"));
  op.Set("X@GRAD", Select((x > Bound(op, "min", "Min")) & (x < Bound(op, "max", "Max")),
                          Reshape(op.In("Out@GRAD"), ShapeOf(x)), 0));
}

Term Prelu(Term x, const OpTerms& op) {
  Shape shape = ShapeOf(x);
  const Dims dims = OrRaise(AlphaDims(op));
  for (int64_t axis : AllAxes(x)) shape[axis] = dims[axis] == 1 ? 1 : shape[axis];
  return Select(x > 0, x, x * Reshape(op.In("Alpha"), shape));
}

absl::Status InferTest(ShapeContext& op) {
  op.Set("Out", op.Input("X").WithDType(DType::kBool));
  return absl::OkStatus();
}

// For ops that also take SelectedRows, and have numbers that may come as tensors.
absl::Status InferWithNumbers(ShapeContext& op) {
  const Type x = op.Input("X");
  OARLOCK_REQUIRE(x.dense() || x.kind() == TypeKind::kSelectedRows, "X is ", x, ", not a tensor");
  op.Set("Out", x);
  return RequireElements(op, "ScaleTensor FactorTensor Min Max", 1);
}

absl::Status InferGradientWithNumbers(ShapeContext& op) {
  op.Set("X@GRAD", op.Input("X"));
  OARLOCK_RETURN_IF_ERROR(RequireAlike(op, "X Out@GRAD"));
  return RequireElements(op, "FactorTensor Min Max", 1);
}

absl::Status InferScale(ShapeContext& op) {
  FollowSizes(op, [&](DimExpr x) {
    const auto whole = [](std::optional<double> number) {
      return number && std::abs(*number) < 0x1p24 ? OfElement(static_cast<int64_t>(*number))
                                                  : DimExpr::Unknown();
    };
    const DimExpr scale = whole(op.FloatFrom("scale", "ScaleTensor"));
    const DimExpr bias = whole(op.FloatFrom("bias"));
    return op.Bool("bias_after_scale") ? x * scale + bias : (x + bias) * scale;
  });
  return InferWithNumbers(op);
}

absl::Status InferCast(ShapeContext& op) {
  const DType dtype = DTypeNamed(op, "out_dtype");
  const Type x = op.Input("X");
  op.Set("Out", x.WithDType(dtype));
  if (MayBeShape(x.WithDType(dtype))) FollowSizes(op, std::identity());
  return absl::OkStatus();
}

std::vector<int64_t> ViewIfSameDType(const OpView& op) {
  if (op.Input("X").dtype() != op.Output("Out").dtype()) return {};
  return {0};
}

absl::Status InferPrelu(ShapeContext& op) {
  op.Set("Out", op.Input("X"));
  op.Set("X@GRAD", op.Input("X"));
  op.Set("Alpha@GRAD", op.Input("Alpha"));
  OARLOCK_RETURN_IF_ERROR(RequireAlike(op, "X Out@GRAD"));
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Alpha", op.Input("X").dtype()));
  return AlphaDims(op).status();
}

// A slope for each element is laid out as the image is. Any format but "NC..." has channels last.
bool SlopesGoByLeadingChannels(const OpView& op) {
  return op.String("mode") != "element" && op.String("data_format").starts_with("NC");
}
constexpr AxisRule kPreluAxes = {.carried = "X Out",
                                 .unmoved = "Alpha",
                                 .format_attr = "data_format",
                                 .when = SlopesGoByLeadingChannels};

Schema& DefineUnary(std::string_view type, ShapeRule rule,
                    std::function<Term(Term, const OpTerms&)> value) {
  Schema& schema = Define(type).In("X").Out("Out").InPlace("X", "Out").Axes(kUnaryAxes);
  return schema.Infer(std::move(rule)).Body([value = std::move(value)](BodyContext& op) {
    op.Set("Out", value(op.In("X"), op));
  });
}

Schema& DefineGradientWithNumbers(Schema& forward, std::string_view numbers) {
  return DefineWithAttrsOf(absl::StrCat(forward.Differentiable().type, "_grad"), forward.type.str())
      .In("X Out@GRAD")
      .In(numbers)
      .Out("X@GRAD")
      .Infer(InferGradientWithNumbers)
      .Axes(kUnaryAxes)
      .InPlace("Out@GRAD", "X@GRAD")
      .InPlace("X", "X@GRAD");
}

}  // namespace

std::span<const FormulaOp> UnaryOps() {
  static const auto& ops = *new std::vector(ListOps());
  return ops;
}

OARLOCK_SCHEMAS {
  using Op = const OpTerms&;
  for (const auto& [type, test] : kTests)
    DefineUnary(type, InferTest, [test](Term x, Op) { return test(x); });
  const ShapeRule same = SameType("X", "Out");
  DefineUnary("sign", same, [](Term x, Op) { return Sign(x); })
      .Takes("X", kIntegers | kReals)
      .Differentiable();
  DefineUnary("bitwise_not", same, [](Term x, Op) { return ~x; }).Takes("X", kBooleans | kIntegers);
  DefineUnary("increment", same,
              [](Term x, Op op) { return x + NumberFrom(op, x.dtype(), "step"); })
      .Takes("X", kNumbers)
      .Attr("step", 1.0)
      .Differentiable();

  DefineUnary("scale", InferScale, Scale)
      .In("ScaleTensor?")
      .Attr("scale", 1.0)
      .Attr("bias", 0.0)
      .Attr("bias_after_scale", true)
      .AnyKind()
      .Differentiable();
  DefineUnary("cast", InferCast,
              [](Term x, Op op) { return Convert(x, DTypeNamed(op, "out_dtype")); })
      .RequiredAttr("out_dtype", AttrKind::kInt)
      .OptionalAttr("in_dtype", AttrKind::kInt)
      .View("X", "Out", ViewIfSameDType)
      .Differentiable();

  Schema& pow = DefineUnary("pow", InferWithNumbers, [](Term x, Op op) {
    return Pow(x, NumberFrom(op, x.dtype(), "factor", "FactorTensor"));
  });
  pow.In("FactorTensor?").Takes("X", kNumbers).Attr("factor", 1.0);
  DefineGradientWithNumbers(pow, "FactorTensor?").Takes("X", kInexact).Body(DerivedGradient);

  Schema& clip = DefineUnary("clip", InferWithNumbers, Clip).In("Min? Max?").AnyKind();
  clip.Takes("X", kOrdered)
      .OptionalAttr("min", AttrKind::kFloat)
      .OptionalAttr("max", AttrKind::kFloat);
  DefineGradientWithNumbers(clip, "Min? Max?").Body(ClipGradient);

  DefineUnary("prelu", InferPrelu, Prelu)
      .Takes("X", kReals)
      .In("Alpha")
      .Attr("data_format", "NCHW")
      .Attr("mode", "all")
      .Axes(kPreluAxes)
      .Differentiable();
  DefineWithAttrsOf("prelu_grad", "prelu")
      .In("X Alpha Out@GRAD")
      .Out("X@GRAD Alpha@GRAD")
      .Takes("X", kReals)
      .Infer(InferPrelu)
      .Body(DerivedGradient)
      .Axes(kPreluAxes)
      .InPlace("Out@GRAD", "X@GRAD");
}

}  // namespace oarlock::elementwise
