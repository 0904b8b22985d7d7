// The element types, under their names in the text form, and how they convert and fold.
#pragma once

#include "kernels/cuda/device/jobs.h"

namespace oarlock::cuda {

using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using u8 = uint8_t;
using f32 = float;
using f64 = double;
struct f16 {
  uint16_t bits;
};
struct bf16 {
  uint16_t bits;
};
struct boolean {
  uint8_t byte;  // Anything but 0 is true.
};

template <typename A, typename B>
constexpr bool kSame = false;
template <typename T>
constexpr bool kSame<T, T> = true;

template <typename T>
int64_t Widen(T x) {
  return x;
}
inline int64_t Widen(boolean x) { return x.byte != 0; }
inline double Widen(double x) { return x; }
inline float Widen(float x) { return x; }
inline float Widen(bf16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }
inline float Widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

// What elements of T are computed in.
template <typename T>
using Wide = decltype(Widen(T{}));
template <typename T>
constexpr bool kIsFloat = !kSame<Wide<T>, int64_t>;

// An f32 that rounds to half precision as x itself would: cut short, and odd if it is not exact.
inline float ForHalf(float x) { return x; }
template <typename T>
float ForHalf(T x) {
  const float cut = kIsFloat<T> ? __double2float_rz(x) : __ll2float_rz(x);
  return __uint_as_float(__float_as_uint(cut) | (T(cut) != x));
}

// As ConvertElements, which for a float that no integer holds gives what x86 does.
template <typename To, typename From>
To Convert(From given) {
  const Wide<From> x = Widen(given);
  To out;
  if constexpr (kSame<To, boolean>) {
    out.byte = x != 0;
  } else if constexpr (kSame<To, f16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out.bits) : "f"(ForHalf(x)));
  } else if constexpr (kSame<To, bf16>) {
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(out.bits) : "f"(ForHalf(x)));
  } else if constexpr (kIsFloat<From> && kSame<To, int64_t>) {
    out = fabs(x) < 0x1p63F ? int64_t(x) : int64_t(1ULL << 63);
  } else if constexpr (kIsFloat<From> && !kIsFloat<To>) {
    out = To(fabs(x) < 0x1p31F ? int32_t(x) : int32_t(1U << 31));
  } else {
    out = To(x);
  }
  return out;
}

template <typename T>
T Identity(Fold fold) {
  if (fold == Fold::kSum || fold == Fold::kProduct) return fold == Fold::kProduct;
  if constexpr (kIsFloat<T>) {
    return __uint_as_float(fold == Fold::kMax ? 0xff800000 : 0x7f800000);
  } else {
    return T((1ULL << 63) - (fold == Fold::kMin));
  }
}

template <typename T>
T Combine(Fold fold, T a, T b) {
  if (fold == Fold::kSum) return a + b;
  if (fold == Fold::kProduct) return a * b;
  return b != b || (fold == Fold::kMax ? b > a : b < a) ? b : a;
}

}  // namespace oarlock::cuda
