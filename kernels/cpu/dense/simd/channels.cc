#include "kernels/cpu/dense/simd/channels.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/simd/channels.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "kernels/cpu/dense/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {
namespace {

// Rows that are summed in registers before they join the totals, which also limits rounding errors.
constexpr int64_t kRowBlock = 16;
// Channels-last rows are summed in groups, whose sums are carried in f64. Otherwise that layout
// would have the longer chain of roundings.
constexpr int64_t kRowGroup = 16 * kRowBlock;
constexpr int64_t kGroupChannels = 512;

template <typename T, bool kProducts>
void Reduce(const ChannelLayout& layout, int64_t first, int64_t last, Centered<T> a, Centered<T> b,
            const ReluGate<T> gate, T* sums, T* products) {
  const hn::ScalableTag<T> d;
  const auto [outer, channels, inner] = layout;
  std::fill(sums + first, sums + last, T{0});
  if (kProducts) std::fill(products + first, products + last, T{0});
  Vector<T> sum = hn::Zero(d);
  Vector<T> product = sum;
  Vector<T> a_center = sum;
  Vector<T> b_center = sum;
  const auto add = [&](int64_t i, int64_t count) OARLOCK_INLINED {
    Vector<T> v = LoadSome(a.data + i, count);
    if constexpr (kProducts) {
      if (gate.output) {
        if (gate.addend) v = hn::Add(v, LoadSome(gate.addend + i, count));
        const auto open = hn::Gt(LoadSome(gate.output + i, count), hn::Zero(d));
        v = hn::Mul(v, hn::IfThenElseZero(open, Splat(T{1})));
        if (gate.gated) StoreSome(v, gate.gated + i, count);
      }
      v = hn::Sub(v, a_center);
      if (count != kLanes<T>) v = hn::IfThenElseZero(hn::FirstN(d, count), v);
      product = hn::MulAdd(v, hn::Sub(LoadSome(b.data + i, count), b_center), product);
    }
    sum = hn::Add(sum, v);
  };

  if (inner == 1) {
    for (int64_t block = 0; block < outer; block += kRowBlock) {
      const int64_t end = std::min(block + kRowBlock, outer) * channels;
      ForEachVector<T>(last - first, [&](int64_t offset, int64_t count) OARLOCK_INLINED {
        const int64_t c = first + offset;
        sum = product = hn::Zero(d);
        if (kProducts) a_center = LoadSome(a.center + c, count);
        if (kProducts) b_center = LoadSome(b.center + c, count);
        int64_t i = block * channels + c;
        // Additions in a row would wait for each other.
        for (; !kProducts && i + 3 * channels < end; i += 4 * channels) {
          const auto pair = [&](const T* at) OARLOCK_INLINED {
            return hn::Add(LoadSome(at, count), LoadSome(at + channels, count));
          };
          sum = hn::Add(sum, hn::Add(pair(a.data + i), pair(a.data + i + 2 * channels)));
        }
        for (; i < end; i += channels) add(i, count);
        StoreSome(hn::Add(sum, LoadSome(sums + c, count)), sums + c, count);
        if (kProducts)
          StoreSome(hn::Add(product, LoadSome(products + c, count)), products + c, count);
      });
    }
    return;
  }
  for (int64_t row = 0; row < outer; ++row) {
    for (int64_t c = first; c < last; ++c) {
      sum = product = hn::Zero(d);
      if (kProducts) a_center = Splat(a.center[c]);
      if (kProducts) b_center = Splat(b.center[c]);
      const int64_t start = (row * channels + c) * inner;
      ForEachVector<T>(inner,
                       [&](int64_t i, int64_t count) OARLOCK_INLINED { add(start + i, count); });
      sums[c] += hn::ReduceSum(d, sum);
      if (kProducts) products[c] += hn::ReduceSum(d, product);
    }
  }
}

template <typename T, bool kProducts>
void ReduceInGroups(const ChannelLayout& layout, int64_t first, int64_t last, Centered<T> a,
                    Centered<T> b, const ReluGate<T>& gate, T* sums, T* products) {
  if (layout.inner != 1 || layout.outer <= kRowGroup)
    return Reduce<T, kProducts>(layout, first, last, a, b, gate, sums, products);
  for (; first < last; first += kGroupChannels) {
    const int64_t count = std::min(kGroupChannels, last - first);
    double totals[2][kGroupChannels] = {};
    for (int64_t row = 0; row < layout.outer; row += kRowGroup) {
      const auto at = [&](auto* data) { return data ? data + row * layout.channels : nullptr; };
      Reduce<T, kProducts>({std::min(kRowGroup, layout.outer - row), layout.channels, 1}, first,
                           first + count, {at(a.data), a.center}, {at(b.data), b.center},
                           {at(gate.output), at(gate.addend), at(gate.gated)}, sums, products);
      for (int64_t c = 0; c < count; ++c) {
        totals[0][c] += sums[first + c];
        if (kProducts) totals[1][c] += products[first + c];
      }
    }
    std::copy_n(totals[0], count, sums + first);
    if (kProducts) std::copy_n(totals[1], count, products + first);
  }
}

template <typename T>
void Sum(const ChannelLayout& layout, int64_t first, int64_t last, const T* x, T* sums) {
  ReduceInGroups<T, false>(layout, first, last, {x}, {}, {}, sums, nullptr);
}

template <typename T>
void Affine(const ChannelLayout& layout, int64_t first, int64_t last, const ChannelAffine<T>& map) {
  const ChannelAffine<T> job = map;
  const auto apply = [&](int64_t i, int64_t count, const auto& factor) OARLOCK_INLINED {
    // Centred first, or a large mean would cancel what has been rounded.
    Vector<T> v = hn::Sub(LoadSome(job.x.data + i, count), factor(job.x.center));
    v = hn::MulAdd(v, factor(job.scale), factor(job.shift));
    if (job.y.data) {
      const Vector<T> y = hn::Sub(LoadSome(job.y.data + i, count), factor(job.y.center));
      v = hn::MulAdd(y, factor(job.y_scale), v);
    }
    if (job.residual) v = hn::Add(v, LoadSome(job.residual + i, count));
    if (job.relu) v = hn::IfThenElseZero(hn::Gt(v, Splat(T{0})), v);
    StoreSome(v, job.out + i, count);
  };
  const auto [outer, channels, inner] = layout;
  for (int64_t line = first; line < last; ++line) {
    if (inner == 1) {
      ForEachVector<T>(channels, [&](int64_t c, int64_t count) OARLOCK_INLINED {
        apply(line * channels + c, count,
              [&](const T* factors) OARLOCK_INLINED { return LoadSome(factors + c, count); });
      });
    } else {
      const int64_t c = line % channels;
      ForEachVector<T>(inner, [&](int64_t i, int64_t count) OARLOCK_INLINED {
        apply(line * inner + i, count,
              [&](const T* factors) OARLOCK_INLINED { return Splat(factors[c]); });
      });
    }
  }
}

template <typename Body>
HWY_INLINE void ForEachPixel(const PixelBox& box, int64_t channel, const Body& body) {
  for (int64_t z = 0; z < box.counts[0]; ++z) {
    for (int64_t y = 0; y < box.counts[1]; ++y) {
      const int64_t row = z * box.strides[0] + y * box.strides[1] + channel;
      for (int64_t x = 0; x < box.counts[2]; ++x) body(row + x * box.strides[2]);
    }
  }
}

template <typename T>
void MaxPool(const PixelBox& box, const T* x, T* y) {
  // A window of nothing but padding gives what it does in Paddle.
  const bool empty = box.counts[0] <= 0 || box.counts[1] <= 0 || box.counts[2] <= 0;
  const T least =
      empty ? std::numeric_limits<float>::lowest() : -std::numeric_limits<T>::infinity();
  ForEachVector<T>(box.strides[2], [&](int64_t c, int64_t count) OARLOCK_INLINED {
    Vector<T> top = Splat(least);
    // Max gives its second operand if either is NaN.
    ForEachPixel(box, c, [&](int64_t i) OARLOCK_INLINED {
      top = hn::IfThenElse(hn::IsNaN(top), top, hn::Max(top, LoadSome(x + i, count)));
    });
    StoreSome(top, y + c, count);
  });
}

template <typename T>
void AveragePool(const PixelBox& box, const T* x, T divisor, T* y) {
  ForEachVector<T>(box.strides[2], [&](int64_t c, int64_t count) OARLOCK_INLINED {
    Vector<T> sum = Splat(T{0});
    ForEachPixel(box, c,
                 [&](int64_t i) OARLOCK_INLINED { sum = hn::Add(sum, LoadSome(x + i, count)); });
    StoreSome(hn::Div(sum, Splat(divisor)), y + c, count);
  });
}

template <typename T>
void MaxPoolGrad(const PixelBox& box, const T* x, const T* y, const T* dy, T* dx) {
  ForEachVector<T>(box.strides[2], [&](int64_t c, int64_t count) OARLOCK_INLINED {
    const Vector<T> top = LoadSome(y + c, count);
    Vector<T> left = LoadSome(dy + c, count);
    ForEachPixel(box, c, [&](int64_t i) OARLOCK_INLINED {
      const auto found = hn::Eq(LoadSome(x + i, count), top);
      StoreSome(hn::Add(LoadSome(dx + i, count), hn::IfThenElseZero(found, left)), dx + i, count);
      left = hn::IfThenZeroElse(found, left);
    });
  });
}

template <typename T>
void AveragePoolGrad(const PixelBox& box, const T* dy, T divisor, T* dx) {
  ForEachVector<T>(box.strides[2], [&](int64_t c, int64_t count) OARLOCK_INLINED {
    const Vector<T> share = hn::Div(LoadSome(dy + c, count), Splat(divisor));
    ForEachPixel(box, c, [&](int64_t i) OARLOCK_INLINED {
      StoreSome(hn::Add(LoadSome(dx + i, count), share), dx + i, count);
    });
  });
}

template <typename T>
void Interleave(const T* a, const T* b, int64_t size, T* out) {
  const hn::ScalableTag<T> d;
  ForEachVector<T>(size, [&](int64_t i, int64_t count) OARLOCK_INLINED {
    const Vector<T> even = LoadSome(a + i, count);
    const Vector<T> odd = LoadSome(b + i, count);
    const int64_t rest = 2 * count - kLanes<T>;
    StoreSome(hn::InterleaveWholeLower(d, even, odd), out + 2 * i, std::min(2 * count, kLanes<T>));
    if (rest > 0) StoreSome(hn::InterleaveWholeUpper(d, even, odd), out + 2 * i + kLanes<T>, rest);
  });
}

template <typename T>
constexpr ChannelKernels<T> kKernels = {
    Sum<T>,         ReduceInGroups<T, true>, Affine<T>,          MaxPool<T>,
    AveragePool<T>, MaxPoolGrad<T>,          AveragePoolGrad<T>, Interleave<T>};

}  // namespace

const ChannelKernels<float>* FloatChannels() { return &kKernels<float>; }
const ChannelKernels<double>* DoubleChannels() { return &kKernels<double>; }

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(FloatChannels);
HWY_EXPORT(DoubleChannels);

template <>
const ChannelKernels<float>& Channels() {
  return *HWY_DYNAMIC_DISPATCH(FloatChannels)();
}

template <>
const ChannelKernels<double>& Channels() {
  return *HWY_DYNAMIC_DISPATCH(DoubleChannels)();
}

}  // namespace oarlock
#endif
