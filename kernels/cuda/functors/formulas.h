// The formulas of kernels/formulas for the device, numbered in the order of their files.
#pragma once

#include <numbers>

#include "kernels/cuda/functors/base.h"

namespace oarlock::cuda {

// A float that a literal such as 0.5 does not turn into a double.
struct Real {
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  OARLOCK_HD Real(T x) : value(static_cast<float>(x)) {}  // NOLINT(google-explicit-constructor)
  OARLOCK_HD explicit operator float() const { return value; }

  friend OARLOCK_HD Real operator-(Real x) { return -x.value; }
  friend OARLOCK_HD Real operator+(Real a, Real b) { return a.value + b.value; }
  friend OARLOCK_HD Real operator-(Real a, Real b) { return a.value - b.value; }
  friend OARLOCK_HD Real operator*(Real a, Real b) { return a.value * b.value; }
  friend OARLOCK_HD Real operator/(Real a, Real b) { return a.value / b.value; }
  friend OARLOCK_HD bool operator<(Real a, Real b) { return a.value < b.value; }
  friend OARLOCK_HD bool operator<=(Real a, Real b) { return a.value <= b.value; }
  friend OARLOCK_HD bool operator>(Real a, Real b) { return a.value > b.value; }
  friend OARLOCK_HD bool operator>=(Real a, Real b) { return a.value >= b.value; }
  friend OARLOCK_HD bool operator==(Real a, Real b) { return a.value == b.value; }
  friend OARLOCK_HD bool operator!=(Real a, Real b) { return a.value != b.value; }

  float value;
};

template <typename V>
struct Comparisons {
  static OARLOCK_HD V Select(bool test, V a, V b) { return test ? a : b; }
  static OARLOCK_HD V OneIf(bool test) { return test ? 1 : 0; }
  static OARLOCK_HD V Max(V a, V b) { return a < b ? b : a; }
  static OARLOCK_HD V Min(V a, V b) { return b < a ? b : a; }
  static OARLOCK_HD V Abs(V x) { return x <= 0 ? 0 - x : x; }
  static OARLOCK_HD bool IsNan(V x) { return x != x; }  // NOLINT(misc-redundant-expression)
};

// `With(number, visit)` calls `visit(name, formula)`, and is false past the last number.
template <typename T>
struct Formulas;

#define Define(name, ...)    \
  case __COUNTER__ - kFirst: \
    return visit(name, __VA_ARGS__), true

template <>
struct Formulas<int64_t> : Comparisons<int64_t> {
  using V = int64_t;

  template <typename Visit>
  static OARLOCK_HD bool With(int number, const Visit& visit) {
    constexpr int kFirst = __COUNTER__ + 1;
    switch (number) {
#include "kernels/formulas/arithmetic.inc"
#include "kernels/formulas/integer.inc"
      default:
        return false;
    }
  }
};

template <>
struct Formulas<float> : Comparisons<Real> {
  using V = Real;

  static OARLOCK_HD V Square(V x) { return x * x; }
  static OARLOCK_HD V Sqrt(V x) { return sqrtf(x.value); }
  static OARLOCK_HD V Ceil(V x) { return ceilf(x.value); }
  static OARLOCK_HD V Floor(V x) { return floorf(x.value); }
  static OARLOCK_HD V Trunc(V x) { return truncf(x.value); }
  static OARLOCK_HD V Round(V x) { return rintf(x.value); }
  static OARLOCK_HD V Exp(V x) { return expf(x.value); }
  static OARLOCK_HD V Erf(V x) { return erff(x.value); }
  static OARLOCK_HD V Tanh(V x) { return tanhf(x.value); }
  // These are long and rare, and every formula is compiled into one kernel.
  static OARLOCK_HD_OUTLINED V Fmod(V x, V y) { return fmodf(x.value, y.value); }
  static OARLOCK_HD_OUTLINED V Pow(V x, V y) { return powf(x.value, y.value); }
  static OARLOCK_HD_OUTLINED V Expm1(V x) { return expm1f(x.value); }
  static OARLOCK_HD_OUTLINED V Log(V x) { return logf(x.value); }
  static OARLOCK_HD_OUTLINED V Log2(V x) { return log2f(x.value); }
  static OARLOCK_HD_OUTLINED V Log10(V x) { return log10f(x.value); }
  static OARLOCK_HD_OUTLINED V Log1p(V x) { return log1pf(x.value); }
  static OARLOCK_HD_OUTLINED V Sin(V x) { return sinf(x.value); }
  static OARLOCK_HD_OUTLINED V Cos(V x) { return cosf(x.value); }
  static OARLOCK_HD_OUTLINED V Tan(V x) { return tanf(x.value); }
  static OARLOCK_HD_OUTLINED V Asin(V x) { return asinf(x.value); }
  static OARLOCK_HD_OUTLINED V Acos(V x) { return acosf(x.value); }
  static OARLOCK_HD_OUTLINED V Atan(V x) { return atanf(x.value); }
  static OARLOCK_HD_OUTLINED V Atan2(V y, V x) { return atan2f(y.value, x.value); }
  static OARLOCK_HD_OUTLINED V Sinh(V x) { return sinhf(x.value); }
  static OARLOCK_HD_OUTLINED V Cosh(V x) { return coshf(x.value); }
  static OARLOCK_HD_OUTLINED V Asinh(V x) { return asinhf(x.value); }
  static OARLOCK_HD_OUTLINED V Acosh(V x) { return acoshf(x.value); }
  static OARLOCK_HD_OUTLINED V Atanh(V x) { return atanhf(x.value); }

  template <typename Visit>
  static OARLOCK_HD bool With(int number, const Visit& visit) {
    constexpr int kFirst = __COUNTER__ + 1;
    switch (number) {
#include "kernels/formulas/activation.inc"
#include "kernels/formulas/arithmetic.inc"  // NOLINT(readability-duplicate-include)
#include "kernels/formulas/real.inc"
#include "kernels/formulas/training.inc"
      default:
        return false;
    }
  }
};

#undef Define

inline constexpr int kMaxArity = 5;

template <typename Formula, typename V>
inline constexpr int kArity = std::is_invocable_v<Formula, V>            ? 1
                              : std::is_invocable_v<Formula, V, V>       ? 2
                              : std::is_invocable_v<Formula, V, V, V>    ? 3
                              : std::is_invocable_v<Formula, V, V, V, V> ? 4
                                                                         : 5;

}  // namespace oarlock::cuda
