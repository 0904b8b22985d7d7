// Ops that make complex numbers and take them apart.
#include <numbers>

#include "ops/prim/prim.h"

namespace oarlock {
namespace {

Term Real(Term z) { return Scalar1("real", z); }
Term Imag(Term z) { return Scalar1("imag", z); }

Term Angle(Term x) {
  if (!IsFloat(x.dtype())) return Scalar2("atan2", Imag(x), Real(x));
  return Select(x < 0, std::numbers::pi, Select(IsNan(x), x, 0));
}

void AngleGradient(GradientContext& op) {
  const Term x = op.In("X");
  if (!IsFloat(x.dtype()))
    op.Give("X", Select(x == 0, 0, Scalar2("complex", 0, op.Gradient()) / Conj(x)));
}

Term AsComplex(Term x) {
  Require(Equate(x.dim(-1), 2), "X is ", x.type(), ", whose last axis does not hold pairs");
  const Term pairs = ReshapeAxes(x, x.rank() - 1, x.rank(), {2});
  return Scalar2("complex", Pick(pairs, -1, 0), Pick(pairs, -1, 1));
}

Schema& DefineMap(std::string_view type, Elements elements, Term (*value)(Term),
                  std::string_view input = "X", std::string_view output = "Out") {
  return Define(type).In(input).Out(output).Takes(input, elements).Body([=](BodyContext& op) {
    op.Set(output, value(op.In(input)));
  });
}

}  // namespace

OARLOCK_SCHEMAS {
  // The gradient ops of these three are themselves and each other.
  DefineMap("conj", kNumbers, Conj).Differentiable();
  DefineMap("as_complex", kReals, AsComplex).Differentiable();
  DefineMap("as_real", kComplexes, [](Term z) {
    return Stack({Real(z), Imag(z)}, -1);
  }).Differentiable();

  DefineMap("real", kComplexes, Real).Differentiable();
  DefineMap("imag", kComplexes, Imag).Differentiable();
  DefineMap(
      "real_grad", kReals, [](Term dy) { return Scalar2("complex", dy, 0); }, "Out@GRAD", "X@GRAD");
  DefineMap(
      "imag_grad", kReals, [](Term dy) { return Scalar2("complex", 0, dy); }, "Out@GRAD", "X@GRAD");
  DefineDerivedGradient(DefineMap("angle", kInexact, Angle).Gradient(AngleGradient));
  DefineDerivedGradient(Define("complex").In("X Y").Out("Out").Body([](BodyContext& op) {
    op.Set("Out", Scalar2("complex", op.In("X"), op.In("Y")));
  }),
                        "X Y");
}

}  // namespace oarlock
