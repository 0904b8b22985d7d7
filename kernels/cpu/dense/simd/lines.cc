#include "kernels/cpu/dense/simd/lines.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/simd/lines.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "kernels/cpu/dense/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {
namespace {

// One contiguous line, whose vectors are reduced across their lanes at the end.
template <typename T>
struct Along {
  template <typename Body>
  HWY_INLINE void ForEach(const Body& body) const {
    ForEachVector<T>(size, body);
  }
  static Vector<T> Max(Vector<T> v) { return hn::MaxOfLanes(hn::ScalableTag<T>(), v); }
  static Vector<T> Sum(Vector<T> v) { return hn::SumOfLanes(hn::ScalableTag<T>(), v); }

  int64_t size;
};

// `count` strided lines side by side, one in each lane.
template <typename T>
struct Across {
  template <typename Body>
  HWY_INLINE void ForEach(const Body& body) const {
    for (int64_t i = 0; i < size; ++i) body(i * stride, count);
  }
  static Vector<T> Max(Vector<T> v) { return v; }
  static Vector<T> Sum(Vector<T> v) { return v; }

  int64_t size;
  int64_t stride;
  int64_t count;
};

template <typename T>
HWY_INLINE Vector<T> KeepFirst(int64_t count, Vector<T> v, Vector<T> rest) {
  return count == kLanes<T> ? v : hn::IfThenElse(hn::FirstN(hn::ScalableTag<T>(), count), v, rest);
}

// Of a number that is at most 0. Gives 0 in place of a denormal number, which is slow to make and
// to use, and NaN for NaN, where Highway's gives 0.
template <typename V>
HWY_INLINE V ExpOrNan(V v) {
  const hn::DFromV<V> d;
  const V least = hn::Set(d, sizeof(hn::TFromV<V>) == 4 ? -87 : -708);
  const V power = hn::IfThenZeroElse(hn::Lt(v, least), hn::Exp(d, hn::Max(v, least)));
  return hn::IfThenElse(hn::IsNaN(v), v, power);
}

template <typename T, typename Line>
void SoftmaxOf(Line line, const T* x, T* y, bool logarithm) {
  const Vector<T> zero = Splat(T{0});
  Vector<T> top = Splat(-std::numeric_limits<T>::infinity());
  line.ForEach([&](int64_t i, int64_t count) OARLOCK_INLINED {
    top = hn::Max(KeepFirst<T>(count, LoadSome(x + i, count), top), top);
  });
  top = line.Max(top);
  Vector<T> sum = zero;
  // For the logarithm, the ones of the largest elements are summed apart, or they would round away
  // the small terms that are all of their result.
  Vector<T> ones = zero;
  line.ForEach([&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> shifted = hn::Sub(LoadSome(x + i, count), top);
    const Vector<T> power = ExpOrNan(shifted);
    Vector<T> term = KeepFirst<T>(count, power, zero);
    if (logarithm) {
      const auto largest = hn::Eq(shifted, zero);
      ones = hn::Add(ones, hn::IfThenElseZero(largest, term));
      term = hn::IfThenZeroElse(largest, term);
    }
    sum = hn::Add(sum, term);
    StoreSome(logarithm ? shifted : power, y + i, count);
  });
  sum = line.Sum(sum);
  Vector<T> factor = Splat(T{1});
  Vector<T> shift = zero;
  if (logarithm) {
    sum = hn::Add(sum, hn::Sub(line.Sum(ones), factor));
    shift = hn::IfThenElse(hn::IsNaN(sum), sum, hn::CallLog1p(hn::ScalableTag<T>(), sum));
  } else {
    factor = hn::Div(factor, sum);
  }
  line.ForEach([&](int64_t i, int64_t count) OARLOCK_INLINED {
    StoreSome(hn::MulSub(LoadSome(y + i, count), factor, shift), y + i, count);
  });
}

template <typename T, typename Line>
void SoftmaxGradOf(Line line, const T* y, const T* dy, T* dx, bool logarithm) {
  Vector<T> sum = Splat(T{0});
  line.ForEach([&](int64_t i, int64_t count) OARLOCK_INLINED {
    sum =
        hn::MulAdd(LoadSome(dy + i, count), logarithm ? Splat(T{1}) : LoadSome(y + i, count), sum);
  });
  sum = line.Sum(sum);
  line.ForEach([&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> result = LoadSome(y + i, count);
    const Vector<T> grad = LoadSome(dy + i, count);
    StoreSome(logarithm ? hn::NegMulAdd(ExpOrNan(result), sum, grad)
                        : hn::Mul(hn::Sub(grad, sum), result),
              dx + i, count);
  });
}

template <typename T>
void Softmax(const T* x, T* y, int64_t size, int64_t inner, bool logarithm) {
  if (inner == 1) return SoftmaxOf(Along<T>{size}, x, y, logarithm);
  for (int64_t i = 0; i < inner; i += kLanes<T>) {
    SoftmaxOf(Across<T>{size, inner, HWY_MIN(kLanes<T>, inner - i)}, x + i, y + i, logarithm);
  }
}

template <typename T>
void SoftmaxGrad(const T* y, const T* dy, T* dx, int64_t size, int64_t inner, bool logarithm) {
  if (inner == 1) return SoftmaxGradOf(Along<T>{size}, y, dy, dx, logarithm);
  for (int64_t i = 0; i < inner; i += kLanes<T>) {
    SoftmaxGradOf(Across<T>{size, inner, HWY_MIN(kLanes<T>, inner - i)}, y + i, dy + i, dx + i,
                  logarithm);
  }
}

template <typename T>
void ScaleAndMask(T* x, T scale, const T* mask, int64_t mask_step, int64_t size) {
  const Vector<T> fixed = Splat(mask && mask_step == 0 ? *mask : T{0});
  ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> shift = mask && mask_step != 0 ? LoadSome(mask + i, count) : fixed;
    StoreSome(hn::MulAdd(LoadSome(x + i, count), Splat(scale), shift), x + i, count);
  });
}

template <typename T>
HWY_INLINE T Average(Vector<T> sums, int64_t size) {
  return hn::ReduceSum(hn::ScalableTag<T>(), sums) / static_cast<T>(size);
}

// The mean of term(i, count) over a line. Sums of blocks are carried in f64, as reduce_mean's are.
template <typename T, typename Term>
HWY_INLINE T MeanOf(int64_t size, const Term& term) {
  constexpr int64_t kBlock = 1024;
  double total = 0;
  for (int64_t start = 0; start < size; start += kBlock) {
    Vector<T> sum = Splat(T{0});
    ForEachVector<T>(HWY_MIN(kBlock, size - start), [&](int64_t i, int64_t count) OARLOCK_INLINED {
      sum = hn::Add(sum, KeepFirst<T>(count, term(start + i, count), Splat(T{0})));
    });
    total += hn::ReduceSum(hn::ScalableTag<T>(), sum);
  }
  return static_cast<T>(total / static_cast<double>(size));
}

template <typename T>
void LayerNorm(const T* x, const T* scale, const T* bias, T epsilon, int64_t size, T* y, T& mean,
               T& variance) {
  const auto load = [&](int64_t i, int64_t count)
                        OARLOCK_INLINED { return LoadSome(x + i, count); };
  // Far from zero, the first mean is off by as much as the elements differ. Their distances from it
  // are exact, and tell by how much.
  const T rough = MeanOf<T>(size, load);
  const T rest = MeanOf<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    return hn::Sub(load(i, count), Splat(rough));
  });
  const auto distance = [&](int64_t i, int64_t count) OARLOCK_INLINED {
    return hn::Sub(hn::Sub(load(i, count), Splat(rough)), Splat(rest));
  };
  mean = std::isfinite(rest) ? rough + rest : rough;
  variance = MeanOf<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    return hn::Mul(distance(i, count), distance(i, count));
  });
  const Vector<T> factor = Splat(1 / std::sqrt(variance + epsilon));
  ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    Vector<T> v = hn::Mul(distance(i, count), factor);
    if (scale) v = hn::Mul(v, LoadSome(scale + i, count));
    if (bias) v = hn::Add(v, LoadSome(bias + i, count));
    StoreSome(v, y + i, count);
  });
}

template <typename T>
void LayerNormGrad(const T* x, const T* scale, const T* dy, T mean, T inverse_deviation,
                   int64_t size, T* dx, T* dscale, T* dbias) {
  const auto normal = [&](int64_t i, int64_t count) OARLOCK_INLINED {
    return hn::Mul(hn::Sub(LoadSome(x + i, count), Splat(mean)), Splat(inverse_deviation));
  };
  const auto scaled = [&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> grad = LoadSome(dy + i, count);
    return scale ? hn::Mul(grad, LoadSome(scale + i, count)) : grad;
  };
  Vector<T> sum = Splat(T{0});
  Vector<T> dot = sum;
  ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> grad = LoadSome(dy + i, count);
    sum = hn::Add(sum, scaled(i, count));
    dot = hn::MulAdd(scaled(i, count), normal(i, count), dot);
    StoreSome(hn::MulAdd(grad, normal(i, count), LoadSome(dscale + i, count)), dscale + i, count);
    StoreSome(hn::Add(grad, LoadSome(dbias + i, count)), dbias + i, count);
  });
  if (!dx) return;
  sum = Splat(Average<T>(sum, size));
  dot = Splat(Average<T>(dot, size));
  ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> v = hn::NegMulAdd(normal(i, count), dot, hn::Sub(scaled(i, count), sum));
    StoreSome(hn::Mul(v, Splat(inverse_deviation)), dx + i, count);
  });
}

template <typename T>
void Dots(const T* matrix, int64_t rows, int64_t size, int64_t stride, const T* x, T* y) {
  for (int64_t row = 0; row < rows; ++row, matrix += stride) {
    Vector<T> sum = Splat(T{0});
    ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
      sum = hn::MulAdd(LoadSome(matrix + i, count), LoadSome(x + i, count), sum);
    });
    y[row] = hn::ReduceSum(hn::ScalableTag<T>(), sum);
  }
}

// Four sums at a time, since each has to wait for its last term.
template <typename T>
void Mix(const T* matrix, int64_t rows, int64_t size, int64_t stride, const T* x, T* y) {
  ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    const auto plus = [&](Vector<T> sum, int64_t row) OARLOCK_INLINED {
      return hn::MulAdd(LoadSome(matrix + row * stride + i, count), Splat(x[row]), sum);
    };
    Vector<T> a = Splat(T{0});
    Vector<T> b = a;
    Vector<T> c = a;
    Vector<T> d = a;
    int64_t row = 0;
    for (; row + 4 <= rows; row += 4) {
      a = plus(a, row);
      b = plus(b, row + 1);
      c = plus(c, row + 2);
      d = plus(d, row + 3);
    }
    for (; row < rows; ++row) a = plus(a, row);
    StoreSome(hn::Add(hn::Add(a, b), hn::Add(c, d)), y + i, count);
  });
}

template <typename T>
constexpr LineKernels<T> kKernels = {Softmax<T>, SoftmaxGrad<T>, ScaleAndMask<T>, Dots<T>,
                                     Mix<T>,     LayerNorm<T>,   LayerNormGrad<T>};

}  // namespace

const LineKernels<float>* FloatLines() { return &kKernels<float>; }
const LineKernels<double>* DoubleLines() { return &kKernels<double>; }

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(FloatLines);
HWY_EXPORT(DoubleLines);

template <>
const LineKernels<float>& Lines() {
  return *HWY_DYNAMIC_DISPATCH(FloatLines)();
}

template <>
const LineKernels<double>& Lines() {
  return *HWY_DYNAMIC_DISPATCH(DoubleLines)();
}

}  // namespace oarlock
#endif
