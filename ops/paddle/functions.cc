// Mathematical functions and activations. One row defines an op and its gradient op.
#include <array>
#include <cmath>
#include <numbers>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "ir/schema.h"
#include "ops/paddle/arithmetic.h"
#include "ops/paddle/elementwise.h"
#include "ops/paddle/unary.h"

namespace oarlock::elementwise {
namespace {

using Attrs = const AttrReader&;

enum Flags : uint8_t {
  kFormula = 1,          // kernels/formulas has one of its name, which is faster than the body.
  kGradientFormula = 2,  // The same for its gradient op.
  kFormulas = kFormula | kGradientFormula,
  kComplex = 4,     // It takes complex numbers too.
  kIntegral = 8,    // It maps integers to integers.
  kPromotes = 16,   // It maps integers to f32.
  kLowerCase = 32,  // Its slots are x and out.
  kCircular = kFormula | kComplex,
};

struct Parameter {
  std::string_view name;
  double default_value;
};

struct Function {
  std::string_view type;
  int flags;
  std::string_view saved;  // What the gradient op reads besides Out@GRAD. If nothing, it gives 0.
  Term (*value)(Term x, Attrs) = nullptr;  // By default the primitive of that name.
  // The derivative at x, where the value is y. By default that of `value`, which needs X saved.
  Term (*slope)(Term x, Term y, Attrs) = nullptr;
  std::array<Parameter, 2> parameters = {};
};

Term Sigmoid(Term x) { return x.emitter().Call("sigmoid", {x}); }
Term Between(Term x, double low, double high) { return (x > low) & (x < high); }
Term Whole(std::string_view rounding, Term x) { return IsInexact(x) ? Scalar1(rounding, x) : x; }

// In f64, so that the powers of the base give whole numbers.
Term LogTo(double base, Term x) {
  return Convert(Log(IsFloat(x.dtype()) ? Convert(x, DType::kF64) : x) / std::log(base), x.dtype());
}

// In two steps, since exp(|x|) overflows before the product does.
Term Unscaled(std::string_view bessel, Term x) {
  const Term half = Exp(Abs(x) * 0.5);
  return Scalar1(bessel, x) * half * half;
}

Term Round(Term x, Attrs) {
  if (!IsInexact(x)) return x;
  const Term whole = Scalar1("trunc", x);
  return Select(Abs(x - whole) >= 0.5, whole + Sign(x), whole);
}

Term Gelu(Term x, Attrs a) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  if (!a.Bool("approximate")) return x * 0.5 * (Scalar1("erf", x * (1 / sqrt2)) + 1);
  // (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel.
  return x * Sigmoid(x * (x * x * 0.044715 + 1) * (2 * sqrt2 * inv_sqrtpi));
}

// Near 1 it shows how 1 - eps is rounded, so it is not widened beyond f32.
Term Logit(Term given, Attrs a) {
  const Term x = given.dtype() == DType::kF64 ? given : Convert(given, DType::kF32);
  const double eps = a.Float("eps");
  const Term p = eps == 0 ? x : Max(Min(x, 1 - eps), eps);
  return Convert(Log(p / (1 - p)), given.dtype());
}

// The result has been rounded, so one that is next to a bound counts as clipped.
Term SoftReluSlope(Term, Term y, Attrs a) {
  const double high = std::exp(a.Float("threshold"));
  const Term inside = Between(y, std::log1p(1 / high) * (1 + 5e-7), std::log1p(high) * (1 - 5e-7));
  return -Expm1(-y) * Convert(inside, y.dtype());
}

// clang-format off
constexpr Function kFunctions[] = {
    {"abs", kFormulas | kComplex | kIntegral, "X"},
    {"square", kFormulas | kComplex | kIntegral, "X", [](Term x, Attrs) { return x * x; },
     [](Term x, Term, Attrs) { return x * 2; }},
    {"reciprocal", kFormulas | kComplex, "Out", [](Term x, Attrs) { return 1 / x; },
     [](Term, Term y, Attrs) { return -y * y; }},
    {"sqrt", kFormulas | kComplex, "Out", {}, [](Term, Term y, Attrs) { return 0.5 / y; }},
    {"rsqrt", kFormulas | kComplex, "Out", [](Term x, Attrs) { return 1 / Sqrt(x); },
     [](Term, Term y, Attrs) { return y * y * y * -0.5; }},
    {"ceil", kFormula | kIntegral, "", [](Term x, Attrs) { return Whole("ceil", x); }},
    {"floor", kFormula | kIntegral, "", [](Term x, Attrs) { return Whole("floor", x); }},
    {"trunc", kFormula | kIntegral, "", [](Term x, Attrs) { return Whole("trunc", x); }},
    {"round", kFormula | kIntegral, "", Round},

    {"exp", kFormulas | kComplex | kPromotes, "Out", {}, [](Term, Term y, Attrs) { return y; }},
    {"expm1", kFormula | kPromotes, "Out", {}, [](Term, Term y, Attrs) { return y + 1; }},
    {"log", kFormulas | kComplex | kPromotes, "X"},
    {"log1p", kFormula | kPromotes, "X"},
    {"log2", kFormula | kComplex | kPromotes, "X", [](Term x, Attrs) { return LogTo(2, x); },
     [](Term x, Term, Attrs) { return std::numbers::log2e / x; }},
    {"log10", kFormula | kComplex | kPromotes, "X", [](Term x, Attrs) { return LogTo(10, x); },
     [](Term x, Term, Attrs) { return std::numbers::log10e / x; }},

    {"sin", kFormulas | kComplex, "X"}, {"asin", kCircular, "X"}, {"sinh", kCircular, "X"},
    {"cos", kFormulas | kComplex, "X"}, {"acos", kCircular, "X"}, {"cosh", kCircular, "X"},
    {"tan", kCircular, "X"}, {"atan", kCircular, "X"},
    {"asinh", kCircular, "X"}, {"acosh", kCircular, "X"}, {"atanh", kCircular, "X"},
    {"tanh", kFormulas | kComplex, "Out", {}, [](Term, Term y, Attrs) { return 1 - y * y; }},

    {"erf", kFormulas, "X"},
    {"erfinv", 0, "Out", {},
     [](Term, Term y, Attrs) { return Exp(y * y) * (0.5 / std::numbers::inv_sqrtpi); }},
    {"lgamma", 0, "X"},
    {"digamma", 0, "X", [](Term x, Attrs) { return Scalar2("polygamma", 0, x); }},
    {"i0e", kLowerCase, "x"},
    {"i1e", kLowerCase, "x"},
    {"i0", kLowerCase, "x", [](Term x, Attrs) { return Unscaled("i0e", x); },
     [](Term x, Term, Attrs) { return Unscaled("i1e", x); }},
    {"i1", kLowerCase, "x", [](Term x, Attrs) { return Unscaled("i1e", x); }},

    // Activations. As in Paddle, relu makes 0 of NaN.
    {"relu", kFormulas | kIntegral, "Out", [](Term x, Attrs) { return Select(x > 0, x, 0); },
     [](Term, Term y, Attrs) { return y > 0; }},
    {"relu6", kFormulas, "Out", [](Term x, Attrs) { return Clamp(x, 0, 6); },
     [](Term, Term y, Attrs) { return Between(y, 0, 6); }},
    {"brelu", 0, "X", [](Term x, Attrs a) { return Clamp(x, a.Float("t_min"), a.Float("t_max")); },
     [](Term x, Term, Attrs a) { return Between(x, a.Float("t_min"), a.Float("t_max")); },
     {{{"t_min", 0}, {"t_max", 24}}}},
    {"leaky_relu", kFormulas, "X",
     [](Term x, Attrs a) { return Select(x > 0, x, x * a.Float("alpha")); },
     [](Term x, Term, Attrs a) { return Select(x < 0, a.Float("alpha"), Convert(x >= 0, x.dtype())); },
     {{{"alpha", 0.02}}}},
    {"thresholded_relu", kFormula, "X",
     [](Term x, Attrs a) { return Select(x <= a.Float("threshold"), 0, x); },
     [](Term x, Term, Attrs a) { return x > a.Float("threshold"); }, {{{"threshold", 1}}}},
    {"hard_sigmoid", kFormulas, "Out",
     [](Term x, Attrs a) { return Clamp(x * a.Float("slope") + a.Float("offset"), 0, 1); },
     [](Term, Term y, Attrs a) { return Select(Between(y, 0, 1), FullLike(y, a.Float("slope")), 0); },
     {{{"slope", 0.2}, {"offset", 0.5}}}},
    {"hard_swish", kFormulas, "X", [](Term x, Attrs) { return x * (Clamp(x + 3, 0, 6) / 6); },
     [](Term x, Term, Attrs) { return Select(x <= -3, 0, Select(x >= 3, 1, x / 3 + 0.5)); }},
    {"hard_shrink", 0, "X",
     [](Term x, Attrs a) { return Select(Abs(x) <= a.Float("threshold"), 0, x); },
     [](Term x, Term, Attrs a) { return Abs(x) > a.Float("threshold"); }, {{{"threshold", 0.5}}}},
    {"softshrink", 0, "X",
     [](Term x, Attrs a) { return x - Clamp(x, -a.Float("lambda"), a.Float("lambda")); },
     [](Term x, Term, Attrs a) { return Abs(x) > a.Float("lambda"); }, {{{"lambda", 0.5}}}},
    {"softsign", 0, "X", [](Term x, Attrs) { return x / (Abs(x) + 1); },
     [](Term x, Term, Attrs) { return 1 / Square(Abs(x) + 1); }},

    {"sigmoid", kFormulas | kComplex, "Out", [](Term x, Attrs) { return 1 / (Exp(-x) + 1); },
     [](Term, Term y, Attrs) { return y * (1 - y); }},
    {"silu", kFormulas | kComplex, "X", [](Term x, Attrs) { return x * Sigmoid(x); }},
    {"swish", kFormulas | kComplex, "X", [](Term x, Attrs) { return x * Sigmoid(x); }},
    {"gelu", kFormulas, "X", Gelu},
    {"logsigmoid", 0, "X", [](Term x, Attrs) { return Min(x, 0) - Log1p(Exp(-Abs(x))); },
     [](Term x, Term, Attrs) { return Sigmoid(-x); }},
    {"logit", 0, "X", Logit,
     [](Term x, Term, Attrs a) {
       return Select((x < a.Float("eps")) | (x > 1 - a.Float("eps")), 0, 1 / (x * (1 - x)));
     }, {{{"eps", 1e-6}}}},
    {"stanh", 0, "X",
     [](Term x, Attrs a) { return Tanh(x * a.Float("scale_a")) * a.Float("scale_b"); }, {},
     {{{"scale_a", 0.67}, {"scale_b", 1.7159}}}},
    {"tanh_shrink", 0, "X", [](Term x, Attrs) { return x - Tanh(x); },
     [](Term x, Term, Attrs) { return Square(Tanh(x)); }},

    {"elu", kFormulas, "X Out",
     [](Term x, Attrs a) { return Select(x < 0, Expm1(x) * a.Float("alpha"), x); },
     [](Term x, Term y, Attrs a) { return Select(x > 0, 1, y + a.Float("alpha")); },
     {{{"alpha", 1}}}},
    {"celu", 0, "X",
     [](Term x, Attrs a) { return Select(x < 0, Expm1(x / a.Float("alpha")) * a.Float("alpha"), x); },
     [](Term x, Term, Attrs a) { return Select(x > 0, 1, Exp(x / a.Float("alpha"))); },
     {{{"alpha", 1}}}},
    {"selu", 0, "Out",
     [](Term x, Attrs a) { return Select(x < 0, Expm1(x) * a.Float("alpha"), x) * a.Float("scale"); },
     [](Term, Term y, Attrs a) {
       return Select(y <= 0, y + a.Float("scale") * a.Float("alpha"), a.Float("scale"));
     }, {{{"scale", 1.0507009873554805}, {"alpha", 1.6732632423543772}}}},
    {"softplus", kFormulas, "X",
     [](Term x, Attrs a) {
       const double beta = a.Float("beta");
       return Select(x * beta > a.Float("threshold"), x, Log1p(Exp(x * beta)) / beta);
     },
     [](Term x, Term, Attrs a) {
       return Select(x * a.Float("beta") > a.Float("threshold"), 1, Sigmoid(x * a.Float("beta")));
     }, {{{"beta", 1}, {"threshold", 20}}}},
    {"soft_relu", 0, "Out",
     [](Term x, Attrs a) { return Log1p(Exp(Clamp(x, -a.Float("threshold"), a.Float("threshold")))); },
     SoftReluSlope, {{{"threshold", 40}}}},
    {"mish", kFormulas, "X",
     [](Term x, Attrs a) {
       return x * Tanh(x.emitter().Call("softplus", {x}, {{"threshold", a.Float("threshold")}}));
     }, {}, {{{"threshold", 20}}}},
};
// clang-format on

std::string Spelt(const Function& function, std::string_view slot) {
  return function.flags & kLowerCase ? absl::AsciiStrToLower(slot) : std::string(slot);
}

Term ValueOf(const Function& function, Term x, Attrs attrs) {
  if (function.flags & kPromotes && !IsInexact(x)) x = Convert(x, DType::kF32);
  return function.value ? function.value(x, attrs) : Scalar1(function.type, x);
}

Term GradientOf(const Function& function, Term dy, Term x, Term y, Attrs attrs) {
  if (function.slope) return dy * Conj(Convert(function.slope(x, y, attrs), dy.dtype()));
  if (function.saved.empty()) return FullLike(dy, 0);
  return Pullback({ValueOf(function, x, attrs)}, {dy}, {x})[0];
}

// The absolute value of a complex number is real.
absl::Status InferAbsGradient(ShapeContext& op) {
  const Type x = op.Input("X");
  op.Set("X@GRAD", op.Input("Out@GRAD").WithDType(x.dtype()));
  OARLOCK_RETURN_IF_ERROR(RequireDType(op, "Out@GRAD", PartType(x.dtype())));
  return RequireElementsOf(op, "Out@GRAD", x.dims());
}

void DefineFunction(const Function& function) {
  const Symbol x(Spelt(function, "X"));
  const Symbol out(Spelt(function, "Out"));
  const Symbol dx(absl::StrCat(x, "@GRAD"));
  const Symbol dy(absl::StrCat(out, "@GRAD"));
  const Elements inexact = function.flags & kComplex ? kInexact : kReals;
  Schema& forward = Define(function.type).In(x.str()).Out(out.str()).Differentiable();
  forward.InPlace(x.str(), out.str()).Axes(kUnaryAxes);
  forward.Takes(x.str(), function.flags & (kIntegral | kPromotes) ? inexact | kIntegers : inexact);
  forward.Infer([=, &function](ShapeContext& op) {
    Type type = op.Input(x.str());
    if (function.flags & kPromotes && IsInteger(type.dtype())) type = type.WithDType(DType::kF32);
    op.Set(out.str(), function.type == "abs" ? type.WithDType(PartType(type.dtype())) : type);
    return absl::OkStatus();
  });
  forward.Body([=, &function](BodyContext& op) {
    op.Set(out.str(), ValueOf(function, op.In(x.str()), op));
  });
  if (function.slope) {
    forward.Gradient([=, &function](GradientContext& op) {
      op.Give(x.str(),
              GradientOf(function, op.Gradient(out.str()), op.In(x.str()), op.Out(out.str()), op));
    });
  }
  for (const Parameter& parameter : function.parameters) {
    if (!parameter.name.empty()) forward.Attr(parameter.name, parameter.default_value);
  }
  if (function.type == "gelu") forward.Attr("approximate", false);
  if (function.type == "logit") forward.Is(Trait::kRoundsAsStored);
  // Only the pass explicit-attributes reads these.
  if (function.type == "relu6") forward.OptionalAttr("threshold", AttrKind::kFloat);
  if (function.type == "swish") forward.OptionalAttr("beta", AttrKind::kFloat);
  if (function.type == "hard_swish")
    forward.Attr("threshold", 6.0).Attr("scale", 6.0).Attr("offset", 3.0);

  Schema& backward = DefineWithAttrsOf(absl::StrCat(function.type, "_grad"), function.type);
  backward.In(dy.str()).Takes(dy.str(), inexact).Out(dx.str()).InPlace(dy.str(), dx.str());
  backward.Axes(kUnaryAxes).Infer(Alike(absl::StrCat(dy, " ", function.saved), dx.str()));
  if (function.type == "abs") backward.Infer(InferAbsGradient);
  for (std::string_view slot : {x.str(), out.str()}) {
    if (function.saved.find(slot) != std::string_view::npos) {
      backward.In(slot).InPlace(slot, dx.str());
    } else {  // Paddle 1 lists both.
      backward.In(absl::StrCat(slot, "?")).ShapeOnly(slot);
    }
  }
  backward.Body([=, &function](BodyContext& op) {
    const auto saved = [&](Symbol slot) {
      const bool read = function.saved.find(slot.str()) != std::string_view::npos;
      return read ? Reshape(op.In(slot.str()), ShapeOf(op.In(dy.str()))) : Term();
    };
    op.Set(dx.str(), GradientOf(function, op.In(dy.str()), saved(x), saved(out), op));
  });
}

void Polygamma(BodyContext& op) {
  Require(op.Int("n") >= 0, "n is ", op.Int("n"), ", which is no order of a derivative");
  op.Set("out", Scalar2("polygamma", op.Int("n"), op.In("x")));
}

}  // namespace

std::vector<FormulaOp> FunctionOps() {
  std::vector<FormulaOp> ops;
  for (const Function& function : kFunctions) {
    const std::string type(function.type);
    FormulaOp forward{type, type == "swish" ? "silu" : type, {"X"}};
    FormulaOp backward{type + "_grad", forward.formula + "_grad",
                       absl::StrSplit(absl::StrCat("Out@GRAD ", function.saved), ' '), "X@GRAD"};
    for (const Parameter& parameter : function.parameters) {
      if (parameter.name.empty()) continue;
      forward.arguments.emplace_back(parameter.name);
      backward.arguments.emplace_back(parameter.name);
    }
    if (function.flags & kFormula) ops.push_back(std::move(forward));
    if (function.flags & kGradientFormula) ops.push_back(std::move(backward));
  }
  return ops;
}

OARLOCK_SCHEMAS {
  for (const Function& function : kFunctions) DefineFunction(function);
  DefineDerivedGradient(
      Define("polygamma").In("x").Out("out").RequiredAttr("n", AttrKind::kInt).Body(Polygamma), "x",
      "out");
}

}  // namespace oarlock::elementwise
