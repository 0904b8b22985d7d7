// Helpers for the Highway files of this folder, which include this once per target.
#include "kernels/cpu/dense/simd/epilogue.h"

#if defined(OARLOCK_DENSE_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OARLOCK_DENSE_VECTORS_INL_H
#undef OARLOCK_DENSE_VECTORS_INL_H
#else
#define OARLOCK_DENSE_VECTORS_INL_H
#endif

#include "hwy/highway.h"

// For loops over arrays of vectors, which stay in registers only if every index is a constant.
#define OARLOCK_UNROLLED _Pragma("GCC unroll 32")
#define OARLOCK_INLINED HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

template <typename T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

template <typename T>
HWY_INLINE Vector<T> Splat(T value) {
  return hn::Set(hn::ScalableTag<T>(), value);
}

// Has `v` computed before any later load. Clang would put all the loads of an unrolled loop first,
// run out of registers, and keep sums on the stack.
template <typename V>
HWY_INLINE void Settle(V& v) {
  asm volatile("" : "+v"(v.raw) : : "memory");
}

// The lanes from `count` on are zero.
template <typename T>
HWY_INLINE Vector<T> LoadSome(const T* source, int64_t count = kLanes<T>) {
  const hn::ScalableTag<T> d;
  return count == kLanes<T> ? hn::LoadU(d, source) : hn::LoadN(d, source, count);
}

// For less than a vector. A masked store of AVX2 takes AMD's processors dozens of cycles.
template <typename D>
HWY_INLINE void StoreInPieces(D d, hn::Vec<D> v, hn::TFromD<D>* target, int64_t count) {
  if constexpr (hn::MaxLanes(d) > 1) {
    const hn::Half<D> half;
    constexpr int64_t kHalf = hn::MaxLanes(half);
    auto rest = hn::LowerHalf(half, v);
    if (count & kHalf) {
      hn::StoreU(rest, half, target);
      rest = hn::UpperHalf(half, v);
      target += kHalf;
    }
    StoreInPieces(half, rest, target, count);
  }
}

template <typename T>
HWY_INLINE void StoreSome(Vector<T> v, T* target, int64_t count = kLanes<T>) {
  const hn::ScalableTag<T> d;
  if (count == kLanes<T>) return hn::StoreU(v, d, target);
#if HWY_TARGET == HWY_AVX2
  StoreInPieces(d, v, target, count);
#else
  hn::StoreN(v, d, target, count);
#endif
}

// Calls body(index, count) for each vector of [0, size); only the last may be short.
template <typename T, typename Body>
HWY_INLINE void ForEachVector(int64_t size, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= size; i += kLanes<T>) body(i, kLanes<T>);
  if (i < size) body(i, size - i);
}

// NaN comes out as it does from the ops themselves.
// x86 returns the second operand of Min and Max if either is NaN.
template <typename V, int kCount>
HWY_INLINE void Activate(const Epilogue& epilogue, V (&values)[kCount]) {
  if (epilogue.kind == Epilogue::kIdentity) return;
  const hn::DFromV<V> d;
  const V low = hn::Set(d, epilogue.low);
  const V high = hn::Set(d, epilogue.high);
  if (epilogue.kind == Epilogue::kRelu) {
    OARLOCK_UNROLLED
    for (V& v : values) v = hn::Max(v, low);
    return;
  }
  if (epilogue.kind == Epilogue::kClamp) {
    OARLOCK_UNROLLED
    for (V& v : values) v = hn::Min(high, hn::Max(low, v));
    return;
  }
  const V slope = hn::Set(d, epilogue.slope);
  const V offset = hn::Set(d, epilogue.offset);
  if (epilogue.kind == Epilogue::kGate) {
    OARLOCK_UNROLLED
    for (V& v : values)
      v = hn::Mul(v, hn::Mul(hn::Min(high, hn::Max(low, hn::Add(v, offset))), slope));
  } else {
    OARLOCK_UNROLLED
    for (V& v : values) v = hn::Min(high, hn::Max(low, hn::MulAdd(v, slope, offset)));
  }
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
