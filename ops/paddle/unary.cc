// Ops on each element of one tensor: mathematical functions, activations, scale, clip and cast.
#include <algorithm>
#include <array>

#include "absl/strings/str_split.h"
#include "ir/axis_rule.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/formula.h"

namespace oarlock::elementwise {
namespace {

struct Parameter {
  std::string_view name;
  double default_value;
};

struct Function {
  std::string_view type;
  // What the gradient reads besides Out@GRAD; it is 0 if that is nothing.
  std::string_view saved;
  std::array<Parameter, 2> parameters = {};
  std::string_view formula = type;
};

constexpr Function kFunctions[] = {
    {"abs", "X"},
    {"acos", "X"},
    {"acosh", "X"},
    {"asin", "X"},
    {"asinh", "X"},
    {"atan", "X"},
    {"atanh", "X"},
    {"brelu", "X", {{{"t_min", 0}, {"t_max", 24}}}},
    {"ceil", ""},
    {"celu", "X", {{{"alpha", 1}}}},
    {"cos", "X"},
    {"cosh", "X"},
    {"elu", "X Out", {{{"alpha", 1}}}},
    {"erf", "X"},
    {"exp", "Out"},
    {"expm1", "Out"},
    {"floor", ""},
    {"gelu", "X"},
    {"hard_shrink", "X", {{{"threshold", 0.5}}}},
    {"hard_sigmoid", "Out", {{{"slope", 0.2}, {"offset", 0.5}}}},
    {"hard_swish", "X"},
    {"leaky_relu", "X", {{{"alpha", 0.02}}}},
    {"log", "X"},
    {"log10", "X"},
    {"log1p", "X"},
    {"log2", "X"},
    {"logit", "X", {{{"eps", 1e-6}}}},
    {"logsigmoid", "X"},
    {"mish", "X", {{{"threshold", 20}}}},
    {"reciprocal", "Out"},
    {"relu", "Out"},
    {"relu6", "Out"},
    {"round", ""},
    {"rsqrt", "Out"},
    {"selu", "Out", {{{"scale", 1.0507009873554805}, {"alpha", 1.6732632423543772}}}},
    {"sigmoid", "Out"},
    {"silu", "X"},
    {"sin", "X"},
    {"sinh", "X"},
    {"soft_relu", "Out", {{{"threshold", 40}}}},
    {"softplus", "X", {{{"beta", 1}, {"threshold", 20}}}},
    {"softshrink", "X", {{{"lambda", 0.5}}}},
    {"softsign", "X"},
    {"sqrt", "Out"},
    {"square", "X"},
    {"stanh", "X", {{{"scale_a", 0.67}, {"scale_b", 1.7159}}}},
    {"swish", "X", {}, "silu"},
    {"tan", "X"},
    {"tanh", "Out"},
    {"tanh_shrink", "X"},
    {"thresholded_relu", "X", {{{"threshold", 1}}}},
    {"trunc", ""},
};

constexpr std::string_view kTests[] = {"isnan_v2", "isinf_v2", "isfinite_v2", "logical_not"};

std::vector<std::string> Saved(const Function& function) {
  return absl::StrSplit(function.saved, ' ', absl::SkipEmpty());
}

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
  for (std::string_view type : kTests) ops.push_back({std::string(type), std::string(type), {"X"}});
  for (const Function& function : kFunctions) {
    FormulaOp forward{std::string(function.type), std::string(function.formula), {"X"}};
    FormulaOp backward{forward.type + "_grad", forward.formula + "_grad", Saved(function),
                       "X@GRAD"};
    if (function.saved.empty()) backward.formula = "zero";
    backward.arguments.emplace(backward.arguments.begin(), "Out@GRAD");
    for (const Parameter& parameter : function.parameters) {
      if (parameter.name.empty()) continue;
      forward.arguments.emplace_back(parameter.name);
      backward.arguments.emplace_back(parameter.name);
    }
    ops.push_back(std::move(forward));
    ops.push_back(std::move(backward));
  }
  return ops;
}

absl::Status InferFunction(ShapeContext& op) {
  const Type x = op.Input("X");
  if (op.type() == "abs" && (x.dtype() == DType::kC64 || x.dtype() == DType::kC128)) {
    op.Set("Out", x.WithDType(x.dtype() == DType::kC64 ? DType::kF32 : DType::kF64));
    return absl::OkStatus();
  }
  const bool real = op.type().starts_with("exp") || op.type().starts_with("log");
  op.Set("Out", real && IsInteger(x.dtype()) ? x.WithDType(DType::kF32) : x);
  return absl::OkStatus();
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

bool MayBeShape(Type type) {
  return (type.dtype() == DType::kI32 || type.dtype() == DType::kI64) && type.IsStatic() &&
         type.size() <= kMaxRank;
}

bool ScalesByOne(const OpView& op) {
  return !op.Has("ScaleTensor") && op.FloatFrom("scale") == 1.0 && op.FloatFrom("bias") == 0.0;
}

absl::Status InferScale(ShapeContext& op) {
  if (MayBeShape(op.Input("X")) && ScalesByOne(op)) {
    if (std::optional<Dims> contents = op.Contents("X")) op.SetContents(*contents);
  }
  return InferWithNumbers(op);
}

absl::Status InferCast(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const DType dtype, DTypeFrom(op, "out_dtype"));
  const Type x = op.Input("X");
  op.Set("Out", x.WithDType(dtype));
  if (!MayBeShape(x) || !MayBeShape(x.WithDType(dtype))) return absl::OkStatus();
  std::optional<Dims> contents = op.Contents("X");
  const auto survives = [](Dim value) { return IsSymbol(value) || std::in_range<int32_t>(value); };
  if (contents && std::ranges::all_of(*contents, survives)) op.SetContents(*contents);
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

constexpr AxisRule kUnaryAxes = {.carried = "X Out", .unmoved = "ScaleTensor FactorTensor Min Max"};

// A slope for each element is laid out as the image is. Any format but "NC..." has channels last.
bool SlopesGoByLeadingChannels(const OpView& op) {
  return op.String("mode") != "element" && op.String("data_format").starts_with("NC");
}
constexpr AxisRule kPreluAxes = {.carried = "X Out",
                                 .unmoved = "Alpha",
                                 .format_attr = "data_format",
                                 .when = SlopesGoByLeadingChannels};

Schema& DefineUnary(std::string_view type, ShapeRule rule) {
  return Define(type)
      .In("X")
      .Out("Out")
      .Infer(std::move(rule))
      .InPlace("X", "Out")
      .Axes(kUnaryAxes);
}

void DefineFunction(const Function& function) {
  Schema& forward = DefineUnary(function.type, InferFunction).Differentiable();
  for (const Parameter& parameter : function.parameters) {
    if (!parameter.name.empty()) forward.Attr(parameter.name, parameter.default_value);
  }
  if (function.type == "gelu") forward.Attr("approximate", false);
  // No kernel reads these, nor relu6's threshold and swish's beta: see explicit-attributes.
  if (function.type == "hard_swish")
    forward.Attr("threshold", 6.0).Attr("scale", 6.0).Attr("offset", 3.0);

  Schema& backward = DefineWithAttrsOf(absl::StrCat(function.type, "_grad"), function.type);
  backward.In("Out@GRAD").Out("X@GRAD").InPlace("Out@GRAD", "X@GRAD").Axes(kUnaryAxes);
  backward.Infer(Alike(absl::StrCat("Out@GRAD ", function.saved), "X@GRAD"));
  for (const char* slot : {"X", "Out"}) {
    if (function.saved.find(slot) != std::string_view::npos) {
      backward.In(slot).InPlace(slot, "X@GRAD");
    } else {  // Paddle 1 lists both.
      backward.In(absl::StrCat(slot, "?")).ShapeOnly(slot);
    }
  }
}

}  // namespace

std::span<const FormulaOp> UnaryOps() {
  static const auto& ops = *new std::vector(ListOps());
  return ops;
}

OARLOCK_SCHEMAS {
  for (const Function& function : kFunctions) DefineFunction(function);
  for (std::string_view type : kTests) DefineUnary(type, InferTest);
  DefineUnary("sign", SameType("X", "Out")).Differentiable();
  DefineUnary("bitwise_not", SameType("X", "Out"));
  DefineUnary("increment", SameType("X", "Out")).Attr("step", 1.0).Differentiable();

  DefineUnary("scale", InferScale)
      .In("ScaleTensor?")
      .Attr("scale", 1.0)
      .Attr("bias", 0.0)
      .Attr("bias_after_scale", true)
      .AnyKind()
      .Differentiable();
  DefineUnary("cast", InferCast)
      .RequiredAttr("out_dtype", AttrKind::kInt)
      .View("X", "Out", ViewIfSameDType)
      .Differentiable();

  DefineUnary("pow", InferWithNumbers).In("FactorTensor?").Attr("factor", 1.0).Differentiable();
  DefineWithAttrsOf("pow_grad", "pow")
      .In("X Out@GRAD FactorTensor?")
      .Out("X@GRAD")
      .Infer(InferGradientWithNumbers)
      .Axes(kUnaryAxes)
      .InPlace("Out@GRAD", "X@GRAD")
      .InPlace("X", "X@GRAD");

  // Paddle's Python leaves a bound's attribute out if it gives a tensor.
  DefineUnary("clip", InferWithNumbers)
      .In("Min? Max?")
      .OptionalAttr("min", AttrKind::kFloat)
      .OptionalAttr("max", AttrKind::kFloat)
      .AnyKind()
      .Differentiable();
  DefineWithAttrsOf("clip_grad", "clip")
      .In("X Out@GRAD Min? Max?")
      .Out("X@GRAD")
      .Infer(InferGradientWithNumbers)
      .Axes(kUnaryAxes)
      .InPlace("Out@GRAD", "X@GRAD")
      .InPlace("X", "X@GRAD");

  DefineUnary("prelu", InferPrelu)
      .In("Alpha")
      .Attr("data_format", "NCHW")
      .Attr("mode", "all")
      .Axes(kPreluAxes)
      .Differentiable();
  DefineWithAttrsOf("prelu_grad", "prelu")
      .In("X Alpha Out@GRAD")
      .Out("X@GRAD Alpha@GRAD")
      .Infer(InferPrelu)
      .Axes(kPreluAxes)
      .InPlace("Out@GRAD", "X@GRAD");
}

}  // namespace oarlock::elementwise
