// Plain loops, for f64 and i64.
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/cpu/elementwise/loops.h"

namespace oarlock::elementwise {
namespace {

template <typename V, typename Function, size_t... kIndex>
void Loop(const Source* sources, void* out, int64_t rows, int64_t columns) {
  V* target = static_cast<V*>(out);
  for (int64_t row = 0; row < rows; ++row) {
    const V* in[] = {static_cast<const V*>(sources[kIndex].data) +
                     row * sources[kIndex].row_stride...};
    for (int64_t i = 0; i < columns; ++i) {
      *target++ = Function()(in[kIndex][sources[kIndex].varies ? i : 0]...);
    }
  }
}

// What the formulas need of any scalar type.
template <typename V>
struct Scalars {
  static V Select(bool test, V a, V b) { return test ? a : b; }
  static V OneIf(bool test) { return test ? 1 : 0; }
  static V Max(V a, V b) { return a < b ? b : a; }
  static V Min(V a, V b) { return b < a ? b : a; }
  static V Abs(V x) { return x <= 0 ? 0 - x : x; }
  static bool IsNan(V x) { return std::isnan(x); }

  template <typename Function>
  void Define(std::string_view name, Function) {
    [&]<typename... Arguments>(V (Function::*)(Arguments...) const) {
      [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        formulas[name] = {Loop<V, Function, kIndex...>, sizeof...(kIndex)};
      }(std::index_sequence_for<Arguments...>());
    }(&Function::operator());
  }

  Formulas formulas;
};

struct Integers : Scalars<int64_t> {
  using V = int64_t;

  Integers() {
#include "kernels/formulas/arithmetic.inc"
#include "kernels/formulas/integer.inc"
  }
};

struct Doubles : Scalars<double> {
  using V = double;

  static V Square(V x) { return x * x; }
  static V Sqrt(V x) { return std::sqrt(x); }
  static V Ceil(V x) { return std::ceil(x); }
  static V Floor(V x) { return std::floor(x); }
  static V Trunc(V x) { return std::trunc(x); }
  static V Round(V x) { return std::nearbyint(x); }
  static V Fmod(V x, V y) { return std::fmod(x, y); }
  static V Pow(V x, V y) { return std::pow(x, y); }
  static V Exp(V x) { return std::exp(x); }
  static V Expm1(V x) { return std::expm1(x); }
  static V Log(V x) { return std::log(x); }
  static V Log2(V x) { return std::log2(x); }
  static V Log10(V x) { return std::log10(x); }
  static V Log1p(V x) { return std::log1p(x); }
  static V Erf(V x) { return std::erf(x); }
  static V Sin(V x) { return std::sin(x); }
  static V Cos(V x) { return std::cos(x); }
  static V Tan(V x) { return std::tan(x); }
  static V Asin(V x) { return std::asin(x); }
  static V Acos(V x) { return std::acos(x); }
  static V Atan(V x) { return std::atan(x); }
  static V Atan2(V y, V x) { return std::atan2(y, x); }
  static V Sinh(V x) { return std::sinh(x); }
  static V Cosh(V x) { return std::cosh(x); }
  static V Tanh(V x) { return std::tanh(x); }
  static V Asinh(V x) { return std::asinh(x); }
  static V Acosh(V x) { return std::acosh(x); }
  static V Atanh(V x) { return std::atanh(x); }

  Doubles() {
#include "kernels/formulas/activation.inc"
#include "kernels/formulas/arithmetic.inc"  // NOLINT(readability-duplicate-include)
#include "kernels/formulas/real.inc"
#include "kernels/formulas/training.inc"
  }
};

template <typename T, typename Total, Fold kFold>
void FoldScalars(const void* in, Totals totals, int64_t rows, int64_t columns) {
  const T* next = static_cast<const T*>(in);
  for (int64_t row = 0; row < rows; ++row) {
    Total* row_totals = static_cast<Total*>(totals.data) + row * totals.row_stride;
    for (int64_t i = 0; i < columns; ++i) {
      Total& total = row_totals[totals.varies ? i : 0];
      const Total x = *next++;
      if constexpr (kFold == Fold::kSum) {
        total += x;
      } else if constexpr (kFold == Fold::kProduct) {
        total *= x;
      } else if (std::isnan(x) || (kFold == Fold::kMax ? x > total : x < total)) {
        total = x;
      }
    }
  }
}

template <typename T>
constexpr FoldLoop kFolds[] = {FoldScalars<T, T, Fold::kSum>, FoldScalars<T, T, Fold::kProduct>,
                               FoldScalars<T, T, Fold::kMax>, FoldScalars<T, T, Fold::kMin>};

const Formulas& FormulasOf(DType dtype) {
  if (dtype == DType::kF32) {
    static const auto& floats = *new Formulas(VectorFormulas());
    return floats;
  }
  if (dtype == DType::kF64) {
    static const auto& doubles = *new Doubles;
    return doubles.formulas;
  }
  static const auto& integers = *new Integers;
  return integers.formulas;
}

}  // namespace

const Formula* FindFormula(DType dtype, std::string_view name) {
  const Formulas& formulas = FormulasOf(dtype);
  const auto found = formulas.find(name);
  return found == formulas.end() ? nullptr : &found->second;
}

FoldLoop FindFold(DType dtype, Fold fold) {
  if (dtype == DType::kI64) return kFolds<int64_t>[static_cast<int>(fold)];
  if (dtype == DType::kF64) return kFolds<double>[static_cast<int>(fold)];
  return fold == Fold::kProduct ? FoldScalars<float, double, Fold::kProduct> : VectorFold(fold);
}

}  // namespace oarlock::elementwise
