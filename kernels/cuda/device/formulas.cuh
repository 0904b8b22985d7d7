// What the formulas of kernels/formulas need. `Number`, the type that the kernel computes in, is
// declared before this file is included.
#pragma once

namespace std::numbers {
constexpr double sqrt2 = 1.4142135623730951;
constexpr double inv_sqrtpi = 0.5641895835477563;
}  // namespace std::numbers

namespace oarlock::cuda {

// A float that a literal such as 0.5 does not turn into a double.
struct Real {
  Real() = default;
  template <typename T>
    requires(kSame<T, int> || kSame<T, float> || kSame<T, double>)
  Real(T x) : value(x) {}

  friend Real operator-(Real x) { return -x.value; }
  friend Real operator+(Real a, Real b) { return a.value + b.value; }
  friend Real operator-(Real a, Real b) { return a.value - b.value; }
  friend Real operator*(Real a, Real b) { return a.value * b.value; }
  friend Real operator/(Real a, Real b) { return a.value / b.value; }
  friend bool operator<(Real a, Real b) { return a.value < b.value; }
  friend bool operator<=(Real a, Real b) { return a.value <= b.value; }
  friend bool operator>(Real a, Real b) { return a.value > b.value; }
  friend bool operator>=(Real a, Real b) { return a.value >= b.value; }
  friend bool operator==(Real a, Real b) { return a.value == b.value; }

  float value;
};

inline Real ForFormulas(float x) { return x; }
inline double ForFormulas(double x) { return x; }
inline int64_t ForFormulas(int64_t x) { return x; }
inline float NumberOf(Real x) { return x.value; }
inline double NumberOf(double x) { return x; }
inline int64_t NumberOf(int64_t x) { return x; }

using V = decltype(ForFormulas(Number{}));

template <typename Formula, int... kCounts>
auto Apply(Formula formula, const Lanes<Number, kCounts>&... x) {
  return Each([&](auto... each) { return NumberOf(V(formula(V(each)...))); }, x...);
}

inline V Select(bool test, V a, V b) { return test ? a : b; }
inline V OneIf(bool test) { return test ? 1 : 0; }
inline V Max(V a, V b) { return a < b ? b : a; }
inline V Min(V a, V b) { return b < a ? b : a; }
inline V Abs(V x) { return x <= 0 ? 0 - x : x; }
inline V Square(V x) { return x * x; }
inline bool IsNan(V x) { return x != x; }

// Templates, so that a kernel on integers never looks inside.
#define OARLOCK_MATH(Name, function)    \
  template <typename... T>              \
  V Name(T... x) {                      \
    return function(NumberOf(V(x))...); \
  }
OARLOCK_MATH(Sqrt, sqrt)
OARLOCK_MATH(Ceil, ceil)
OARLOCK_MATH(Floor, floor)
OARLOCK_MATH(Trunc, trunc)
OARLOCK_MATH(Round, rint)
OARLOCK_MATH(Fmod, fmod)
OARLOCK_MATH(Pow, pow)
OARLOCK_MATH(Exp, exp)
OARLOCK_MATH(Expm1, expm1)
OARLOCK_MATH(Log, log)
OARLOCK_MATH(Log2, log2)
OARLOCK_MATH(Log10, log10)
OARLOCK_MATH(Log1p, log1p)
OARLOCK_MATH(Erf, erf)
OARLOCK_MATH(Sin, sin)
OARLOCK_MATH(Cos, cos)
OARLOCK_MATH(Tan, tan)
OARLOCK_MATH(Asin, asin)
OARLOCK_MATH(Acos, acos)
OARLOCK_MATH(Atan, atan)
OARLOCK_MATH(Atan2, atan2)
OARLOCK_MATH(Sinh, sinh)
OARLOCK_MATH(Cosh, cosh)
OARLOCK_MATH(Tanh, tanh)
OARLOCK_MATH(Asinh, asinh)
OARLOCK_MATH(Acosh, acosh)
OARLOCK_MATH(Atanh, atanh)

}  // namespace oarlock::cuda
