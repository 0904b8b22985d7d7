// A SIMD vector of floats, with what kernels/formulas needs. Compiled once per instruction set.
// Highway leaves its functions undefined outside a range; these are defined everywhere.
#if defined(OARLOCK_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OARLOCK_VECTOR_INL_H
#undef OARLOCK_VECTOR_INL_H
#else
#define OARLOCK_VECTOR_INL_H
#endif

#include <cmath>
#include <limits>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::elementwise::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct V {
  // NOLINTBEGIN(google-explicit-constructor): formulas mix vectors with literals.
  HWY_INLINE V(hn::Vec<Tag> lanes) : lanes(lanes) {}
  HWY_INLINE V(double value) : lanes(hn::Set(kTag, static_cast<float>(value))) {}
  // NOLINTEND(google-explicit-constructor)

  hn::Vec<Tag> lanes;
};

struct Test {
  hn::Mask<Tag> mask;
};

HWY_INLINE V operator-(V x) { return hn::Neg(x.lanes); }
HWY_INLINE V operator+(V a, V b) { return hn::Add(a.lanes, b.lanes); }
HWY_INLINE V operator-(V a, V b) { return hn::Sub(a.lanes, b.lanes); }
HWY_INLINE V operator*(V a, V b) { return hn::Mul(a.lanes, b.lanes); }
HWY_INLINE V operator/(V a, V b) { return hn::Div(a.lanes, b.lanes); }

HWY_INLINE Test operator!(Test a) { return {hn::Not(a.mask)}; }
HWY_INLINE Test operator&&(Test a, Test b) { return {hn::And(a.mask, b.mask)}; }
HWY_INLINE Test operator||(Test a, Test b) { return {hn::Or(a.mask, b.mask)}; }
HWY_INLINE Test operator==(V a, V b) { return {hn::Eq(a.lanes, b.lanes)}; }
HWY_INLINE Test operator!=(V a, V b) { return !(a == b); }  // Highway's is false for NaN.
HWY_INLINE Test operator<(V a, V b) { return {hn::Lt(a.lanes, b.lanes)}; }
HWY_INLINE Test operator<=(V a, V b) { return {hn::Le(a.lanes, b.lanes)}; }
HWY_INLINE Test operator>(V a, V b) { return b < a; }
HWY_INLINE Test operator>=(V a, V b) { return b <= a; }
HWY_INLINE Test IsNan(V x) { return {hn::IsNaN(x.lanes)}; }
HWY_INLINE bool All(Test test) { return hn::AllTrue(kTag, test.mask); }

HWY_INLINE V Select(Test test, V a, V b) { return hn::IfThenElse(test.mask, a.lanes, b.lanes); }
HWY_INLINE V OneIf(Test test) { return hn::IfThenElseZero(test.mask, V(1).lanes); }
// x86 gives the second operand if either is NaN.
HWY_INLINE V Max(V a, V b) {
  return HWY_ARCH_X86 ? V(hn::Max(b.lanes, a.lanes)) : Select(a < b, b, a);
}
HWY_INLINE V Min(V a, V b) {
  return HWY_ARCH_X86 ? V(hn::Min(b.lanes, a.lanes)) : Select(b < a, b, a);
}
HWY_INLINE V Abs(V x) { return hn::Abs(x.lanes); }
HWY_INLINE V Square(V x) { return x * x; }
HWY_INLINE V Sqrt(V x) { return hn::Sqrt(x.lanes); }
HWY_INLINE V Ceil(V x) { return hn::Ceil(x.lanes); }
HWY_INLINE V Floor(V x) { return hn::Floor(x.lanes); }
HWY_INLINE V Trunc(V x) { return hn::Trunc(x.lanes); }
HWY_INLINE V Round(V x) { return hn::Round(x.lanes); }

// Functions that models seldom spend time in come from the C library.
HWY_NOINLINE inline V EachLane(double (*function)(double), V x) {
  float lanes[kLanes];
  hn::StoreU(x.lanes, kTag, lanes);
  for (float& lane : lanes) lane = static_cast<float>(function(lane));
  return hn::LoadU(kTag, lanes);
}

HWY_NOINLINE inline V EachLane(float (*function)(float, float), V x, V y) {
  float first[kLanes];
  float second[kLanes];
  hn::StoreU(x.lanes, kTag, first);
  hn::StoreU(y.lanes, kTag, second);
  for (int i = 0; i < kLanes; ++i) first[i] = function(first[i], second[i]);
  return hn::LoadU(kTag, first);
}

HWY_INLINE V Fmod(V x, V y) { return EachLane(fmodf, x, y); }
HWY_INLINE V Atan2(V y, V x) { return EachLane(atan2f, y, x); }
HWY_INLINE V Log2(V x) { return EachLane(log2, x); }
HWY_INLINE V Log10(V x) { return EachLane(log10, x); }
HWY_INLINE V Tan(V x) { return EachLane(tan, x); }
HWY_INLINE V Asin(V x) { return EachLane(asin, x); }
HWY_INLINE V Acos(V x) { return EachLane(acos, x); }
HWY_INLINE V Atan(V x) { return EachLane(atan, x); }
HWY_INLINE V Sinh(V x) { return EachLane(sinh, x); }
HWY_INLINE V Cosh(V x) { return EachLane(cosh, x); }
HWY_INLINE V Asinh(V x) { return EachLane(asinh, x); }
HWY_INLINE V Acosh(V x) { return EachLane(acosh, x); }
HWY_INLINE V Atanh(V x) { return EachLane(atanh, x); }

HWY_INLINE V Pow(V x, V y) {
  if (All(y == 2)) return x * x;
  if (All(y == 3)) return x * x * x;
  if (All(y == 1)) return x;
  if (All(y == 0.5 && x > 0)) return Sqrt(x);
  return EachLane(powf, x, y);
}

// Overflows to infinity below 104.
HWY_INLINE V Exp(V x) { return Select(IsNan(x), x, hn::Exp(kTag, Min(x, 104).lanes)); }
HWY_INLINE V Tanh(V x) { return Select(IsNan(x), x, hn::Tanh(kTag, x.lanes)); }

// The following are not inlined, which spares the compiler and costs little beside their work.
HWY_NOINLINE inline V Expm1(V x) {
  return All(x < 88) ? V(hn::Expm1(kTag, x.lanes)) : EachLane(expm1, x);
}

HWY_NOINLINE inline V Log(V x) {
  const V outside = Select(x == 0, -kInfinity, Select(x < 0, std::nan(""), x));
  return Select(x > 0 && x < kInfinity, hn::Log(kTag, x.lanes), outside);
}

HWY_NOINLINE inline V Log1p(V x) {
  return All(x >= 0 && x < kInfinity) ? V(hn::Log1p(kTag, x.lanes)) : EachLane(log1p, x);
}

HWY_NOINLINE inline V Sin(V x) {
  return All(Abs(x) < 39000) ? V(hn::Sin(kTag, x.lanes)) : EachLane(sin, x);
}

HWY_NOINLINE inline V Cos(V x) {
  return All(Abs(x) < 39000) ? V(hn::Cos(kTag, x.lanes)) : EachLane(cos, x);
}

// The highest power comes first.
template <size_t kCount>
HWY_INLINE V Polynomial(V x, const float (&coefficients)[kCount]) {
  V sum = coefficients[0];
  HWY_UNROLL(8)
  for (size_t i = 1; i < kCount; ++i)
    sum = hn::MulAdd(sum.lanes, x.lanes, V(coefficients[i]).lanes);
  return sum;
}

// A minimax fit of erf(x) / x by a ratio of polynomials in x squared, up to where erf rounds to 1.
// The error is at most 6 ulp.
HWY_INLINE V Erf(V x) {
  constexpr float kAbove[] = {2.05009565e-06F, 0.000284880982F, 0.00376555114F,
                              0.0527485237F,   0.190404966F,    1.12837911F};
  constexpr float kBelow[] = {3.80917081e-05F, 0.00116251898F, 0.0149690863F,
                              0.114108488F,    0.502074778F,   1};
  const V size = Abs(x);
  const V fit = size * Polynomial(x * x, kAbove) / Polynomial(x * x, kBelow);
  return hn::CopySign(Select(size > 3.92, 1, Min(fit, 1)).lanes, x.lanes);
}

}  // namespace oarlock::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
