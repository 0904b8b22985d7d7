// The primitives on corresponding elements: scalar functions, compare, select and convert.
#include <algorithm>
#include <numbers>

#include "ir/axis_rule.h"
#include "ops/prim/define.h"
#include "ops/prim/size_arithmetic.h"

namespace oarlock {
namespace {

// All in one shape, and in the element type of the first that has one.
Terms Aligned(std::initializer_list<Arg> args, Term test = {}) {
  Term like = test;
  DType dtype = DType::kI64;
  Shape shape = test ? ShapeOf(test) : Shape();
  bool typed = false;
  for (const Arg& arg : args) {
    if (!arg.typed() && !arg.term()) continue;
    like = arg.term();
    shape = BroadcastShapes(shape, ShapeOf(like));
    if (arg.typed() && !std::exchange(typed, true)) dtype = like.dtype();
  }
  Terms terms;
  for (const Arg& arg : args) {
    terms.push_back(arg.typed() ? BroadcastTo(arg.term(), shape)
                                : Full(like.emitter(), arg, dtype, shape));
  }
  if (test) terms.insert(terms.begin(), BroadcastTo(test, shape));
  return terms;
}

Term Compare(std::string_view relation, const Arg& x, const Arg& y) {
  const Terms terms = Aligned({x, y});
  return terms[0].emitter().Call("prim.compare", terms, {{"relation", relation}});
}

bool IsComplex(Term x) { return ElementsOf(x.dtype()) == kComplexes; }

DType RealPart(DType dtype) {
  return dtype == DType::kC64 ? DType::kF32 : dtype == DType::kC128 ? DType::kF64 : dtype;
}

Type Paired(const OpView& op) {
  prim::RequireSameElements(op.Input("X"), op.Input("Y"));
  return op.Input("X").WithDims(prim::Merged(op.Input("X").dims(), op.Input("Y").dims()));
}

// Each rule takes the gradient of the result y, and gives that of x.
struct Unary {
  std::string_view name;
  Elements elements;
  Term (*gradient)(Term dy, Term x, Term y) = nullptr;
  bool gives_reals = false;
};

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;
Term Sin(Term x) { return Scalar1("sin", x); }
Term Cos(Term x) { return Scalar1("cos", x); }

constexpr Unary kUnaries[] = {
    {"neg", kNumbers, [](Term dy, Term, Term) { return -dy; }},
    {"abs", kNumbers,
     [](Term dy, Term x, Term y) {
       return IsComplex(x) ? x * Convert(Select(y == 0, 0, dy / y), x.dtype()) : dy * Sign(x);
     },
     true},
    {"real", kComplexes, [](Term dy, Term, Term) { return Scalar2("complex", dy, 0); }, true},
    {"imag", kComplexes, [](Term dy, Term, Term) { return Scalar2("complex", 0, dy); }, true},
    {"not", kBooleans | kIntegers},
    {"floor", kReals},
    {"ceil", kReals},
    {"trunc", kReals},
    {"round", kReals},  // A half goes to the even neighbour.
    {"exp", kInexact, [](Term dy, Term, Term y) { return dy * Conj(y); }},
    {"expm1", kReals, [](Term dy, Term x, Term) { return dy * Exp(x); }},
    {"log", kInexact, [](Term dy, Term x, Term) { return dy / Conj(x); }},
    {"log1p", kReals, [](Term dy, Term x, Term) { return dy / (x + 1); }},
    {"sqrt", kInexact, [](Term dy, Term, Term y) { return dy * 0.5 / Conj(y); }},
    {"sin", kInexact, [](Term dy, Term x, Term) { return dy * Conj(Cos(x)); }},
    {"cos", kInexact, [](Term dy, Term x, Term) { return -dy * Conj(Sin(x)); }},
    {"tan", kInexact, [](Term dy, Term, Term y) { return dy * Conj(1 + y * y); }},
    {"asin", kInexact, [](Term dy, Term x, Term) { return dy / Conj(Sqrt(1 - x * x)); }},
    {"acos", kInexact, [](Term dy, Term x, Term) { return -dy / Conj(Sqrt(1 - x * x)); }},
    {"atan", kInexact, [](Term dy, Term x, Term) { return dy / Conj(1 + x * x); }},
    {"sinh", kInexact, [](Term dy, Term x, Term) { return dy * Conj(Scalar1("cosh", x)); }},
    {"cosh", kInexact, [](Term dy, Term x, Term) { return dy * Conj(Scalar1("sinh", x)); }},
    {"tanh", kInexact, [](Term dy, Term, Term y) { return dy * Conj(1 - y * y); }},
    {"asinh", kInexact, [](Term dy, Term x, Term) { return dy / Conj(Sqrt(x * x + 1)); }},
    {"acosh", kInexact,
     [](Term dy, Term x, Term) {
       return dy / (IsComplex(x) ? Conj(Sqrt(x - 1) * Sqrt(x + 1)) : Sqrt(x * x - 1));
     }},
    {"atanh", kInexact, [](Term dy, Term x, Term) { return dy / Conj(1 - x * x); }},
    {"erf", kReals, [](Term dy, Term x, Term) { return dy * kErfSlope * Exp(-x * x); }},
    {"erfinv", kReals, [](Term dy, Term, Term y) { return dy / kErfSlope * Exp(y * y); }},
    {"lgamma", kReals, [](Term dy, Term x, Term) { return dy * Scalar2("polygamma", 0, x); }},
    // The modified Bessel functions, times exp(-|x|).
    {"i0e", kReals, [](Term dy, Term x, Term y) { return dy * (Scalar1("i1e", x) - Sign(x) * y); }},
    {"i1e", kReals,
     [](Term dy, Term x, Term y) {
       return dy * Select(x == 0, 0.5, Scalar1("i0e", x) - y * (Sign(x) + 1 / x));
     }},
};

// Each rule takes the gradient of the result z, and gives those of x and y.
struct Binary {
  std::string_view name;
  Elements elements;
  Terms (*gradients)(Term dz, Term x, Term y, Term z) = nullptr;
  bool commutative = false;
};

Terms Routed(Term takes_x, Term dz) { return {Select(takes_x, dz, 0), Select(takes_x, 0, dz)}; }

constexpr Binary kBinaries[] = {
    {"add", kAnyElements, [](Term dz, Term, Term, Term) { return Terms{dz, dz}; }, true},
    {"sub", kNumbers, [](Term dz, Term, Term, Term) { return Terms{dz, -dz}; }},
    {"mul", kAnyElements,
     [](Term dz, Term x, Term y, Term) { return Terms{dz * Conj(y), dz * Conj(x)}; }, true},
    {"div", kNumbers,
     [](Term dz, Term, Term y, Term z) { return Terms{dz / Conj(y), -dz * Conj(z / y)}; }},
    {"rem", kIntegers | kReals,
     [](Term dz, Term x, Term y, Term) { return Terms{dz, -dz * Scalar1("trunc", x / y)}; }},
    {"pow", kNumbers,
     [](Term dz, Term x, Term y, Term z) {
       return Terms{Select(y == 0, 0, dz * Conj(y * Pow(x, y - 1))),
                    Select(z == 0, 0, dz * Conj(z * Log(x)))};
     }},
    {"max", kOrdered, [](Term dz, Term x, Term y, Term) { return Routed(x > y, dz); }},
    {"min", kOrdered, [](Term dz, Term x, Term y, Term) { return Routed(x < y, dz); }},
    {"atan2", kReals,
     [](Term dz, Term x, Term y, Term) {
       const Term share = dz / (x * x + y * y);
       return Terms{share * y, -share * x};
     }},
    // The x-th derivative of the digamma function, at y.
    {"polygamma", kReals,
     [](Term dz, Term x, Term y, Term) { return Terms{{}, dz * Scalar2("polygamma", x + 1, y)}; }},
    {"nextafter", kReals, [](Term dz, Term, Term, Term) { return Terms{dz, {}}; }},
    {"and", kBooleans | kIntegers, nullptr, true},
    {"or", kBooleans | kIntegers, nullptr, true},
    {"xor", kBooleans | kIntegers, nullptr, true},
    {"complex", kReals,
     [](Term dz, Term, Term, Term) { return Terms{Scalar1("real", dz), Scalar1("imag", dz)}; }},
};

constexpr AxisRule kAxes = {.carried = "Test X Y Out"};

Schema& DefineElementwise(std::string_view name, std::string_view inputs,
                          std::function<Type(ShapeContext&)> rule) {
  return prim::DefinePrimitive(name, inputs, std::move(rule))
      .Axes(kAxes)
      .InPlace("X", "Out")
      .Gradient([](GradientContext&) {});
}

void DefineUnary(const Unary& unary) {
  Schema& schema = DefineElementwise(unary.name, "X", [&unary](ShapeContext& op) {
    const Type x = op.Input("X");
    return unary.gives_reals ? x.WithDType(RealPart(x.dtype())) : x;
  });
  schema.Takes("X", unary.elements);
  if (!unary.gradient) return;
  schema.Gradient([&unary](GradientContext& op) {
    op.Give("X", unary.gradient(op.Gradient(), op.In("X"), op.Out()));
  });
}

Type InferComplex(ShapeContext& op) {
  const Type pair = Paired(op);
  return pair.WithDType(pair.dtype() == DType::kF64 ? DType::kC128 : DType::kC64);
}

void DefineBinary(const Binary& binary) {
  Schema& schema = DefineElementwise(binary.name, "X Y", [&binary](ShapeContext& op) {
    FollowSizes(op, binary.name);
    return Paired(op);
  });
  schema.Takes("X Y", binary.elements).InPlace("Y", "Out");
  if (binary.commutative) schema.Is(Trait::kCommutative);
  if (binary.name == "complex") {
    schema.Infer(
        [](ShapeContext& op) { return op.Set("Out", InferComplex(op)), absl::OkStatus(); });
  }
  if (!binary.gradients) return;
  schema.Gradient([&binary](GradientContext& op) {
    const Terms gradients = binary.gradients(op.Gradient(), op.In("X"), op.In("Y"), op.Out());
    op.Give("X", gradients[0]);
    op.Give("Y", gradients[1]);
  });
}

Type InferCompare(ShapeContext& op) {
  const std::string_view relation = op.String("relation");
  const bool orders = relation == "<" || relation == "<=";
  Require(orders || relation == "==" || relation == "!=", "the relation '", relation,
          "' is not ==, !=, < or <=");
  Require(!orders || ElementsOf(op.Input("X").dtype()) != kComplexes,
          "complex numbers have no order");
  return Paired(op).WithDType(DType::kBool);
}

Type InferSelect(ShapeContext& op) {
  const Type pair = Paired(op);
  return pair.WithDims(prim::Merged(pair.dims(), op.Input("Test").dims()));
}

Type InferConvert(ShapeContext& op) {
  const Type x = op.Input("X");
  const DType dtype = prim::TypeAttr(op);
  const auto holds_sizes = [](DType type) { return type == DType::kI32 || type == DType::kI64; };
  const auto survives = [](Dim value) { return IsSymbol(value) || std::in_range<int32_t>(value); };
  if (holds_sizes(x.dtype()) && holds_sizes(dtype)) {
    const std::optional<Dims> contents = op.Contents("X");
    if (contents && std::ranges::all_of(*contents, survives)) op.SetContents(*contents);
  }
  return x.WithDType(dtype);
}

}  // namespace

Arg::Arg(const Size& size)
    : kind_(size.known() ? kInteger : kSize),
      term_(size.term()),
      integer_(size.known() ? size.number() : 0) {}

Term Scalar1(std::string_view name, Term x) {
  return x.emitter().Call(absl::StrCat("prim.", name), {x});
}

Term Scalar2(std::string_view name, const Arg& x, const Arg& y) {
  const Terms terms = Aligned({x, y});
  return terms[0].emitter().Call(absl::StrCat("prim.", name), terms);
}

Term operator-(Term x) { return Scalar1("neg", x); }
Term operator+(const Arg& x, const Arg& y) { return Scalar2("add", x, y); }
Term operator-(const Arg& x, const Arg& y) { return Scalar2("sub", x, y); }
Term operator*(const Arg& x, const Arg& y) { return Scalar2("mul", x, y); }
Term operator/(const Arg& x, const Arg& y) { return Scalar2("div", x, y); }
Term operator%(const Arg& x, const Arg& y) { return Scalar2("rem", x, y); }
Term operator==(const Arg& x, const Arg& y) { return Compare("==", x, y); }
Term operator!=(const Arg& x, const Arg& y) { return Compare("!=", x, y); }
Term operator<(const Arg& x, const Arg& y) { return Compare("<", x, y); }
Term operator<=(const Arg& x, const Arg& y) { return Compare("<=", x, y); }
Term operator>(const Arg& x, const Arg& y) { return y < x; }
Term operator>=(const Arg& x, const Arg& y) { return y <= x; }
Term operator&(const Arg& x, const Arg& y) { return Scalar2("and", x, y); }
Term operator|(const Arg& x, const Arg& y) { return Scalar2("or", x, y); }
Term operator^(const Arg& x, const Arg& y) { return Scalar2("xor", x, y); }
Term operator~(Term x) { return Scalar1("not", x); }

Term Max(const Arg& x, const Arg& y) { return Scalar2("max", x, y); }
Term Min(const Arg& x, const Arg& y) { return Scalar2("min", x, y); }
Term Pow(const Arg& x, const Arg& y) { return Scalar2("pow", x, y); }
Term Clamp(Term x, const Arg& low, const Arg& high) { return Min(Max(x, low), high); }
Term Abs(Term x) { return Scalar1("abs", x); }
Term Floor(Term x) { return Scalar1("floor", x); }
Term Exp(Term x) { return Scalar1("exp", x); }
Term Expm1(Term x) { return Scalar1("expm1", x); }
Term Log(Term x) { return Scalar1("log", x); }
Term Log1p(Term x) { return Scalar1("log1p", x); }
Term Sqrt(Term x) { return Scalar1("sqrt", x); }
Term Tanh(Term x) { return Scalar1("tanh", x); }
Term Square(Term x) { return x * x; }
Term IsNan(Term x) { return x != Arg(x); }

// Zeros and NaN stay as they are.
Term Sign(Term x) { return Select(x > 0, 1, Select(x < 0, -1, StopGradient(x))); }

Term Conj(Term x) {
  return IsComplex(x) ? Scalar2("complex", Scalar1("real", x), -Scalar1("imag", x)) : x;
}

Term Select(Term test, const Arg& x, const Arg& y) {
  return test.emitter().Call("prim.select", Aligned({x, y}, test));
}

Term Convert(Term x, DType dtype) {
  return x.dtype() == dtype ? x : x.emitter().Call("prim.convert", {x}, {{"type", NameOf(dtype)}});
}

Term StopGradient(Term x) {
  return ElementsOf(x.dtype()) & kInexact ? Scalar1("stop_gradient", x) : x;
}

OARLOCK_SCHEMAS {
  for (const Unary& unary : kUnaries) DefineUnary(unary);
  for (const Binary& binary : kBinaries) DefineBinary(binary);
  DefineElementwise("compare", "X Y", InferCompare)
      .RequiredAttr("relation", AttrKind::kString)
      .InPlace("Y", "Out");
  DefineElementwise("select", "Test X Y", InferSelect)
      .Takes("Test", kBooleans)
      .InPlace("Y", "Out")
      .Gradient([](GradientContext& op) {
        const Terms gradients = Routed(op.In("Test"), op.Gradient());
        op.Give("X", gradients[0]);
        op.Give("Y", gradients[1]);
      });
  DefineElementwise("convert", "X", InferConvert)
      .RequiredAttr("type", AttrKind::kString)
      .Gradient(
          [](GradientContext& op) { op.Give("X", Convert(op.Gradient(), op.In("X").dtype())); });
  DefineElementwise("stop_gradient", "X", [](ShapeContext& op) {
    return op.Input("X");
  }).View("X", "Out");
}

}  // namespace oarlock
