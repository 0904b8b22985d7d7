#include "kernels/cpu/dense/simd/depthwise.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/simd/depthwise.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "kernels/cpu/dense/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {
namespace {

void AnyRow(const DepthwiseRow& job) {
  const DepthwiseShape& shape = job.shape;
  for (int64_t x = job.first_pixel; x < job.last_pixel; ++x) {
    ForEachVector<float>(shape.channels, [&](int64_t c, int64_t count) OARLOCK_INLINED {
      Vector<float> sum[] = {Splat(0.0F)};
      for (int64_t row = 0; row < job.rows; ++row) {
        for (int64_t tap = 0; tap < shape.kernel_width; ++tap) {
          const int64_t column = x * shape.stride + tap * shape.dilation - shape.pad_before;
          if (column < 0 || column >= shape.input_width) continue;
          const float* input = job.input + row * job.input_stride + column * shape.channels;
          const float* weight = job.weights + (row * shape.kernel_width + tap) * job.weight_stride;
          sum[0] = hn::MulAdd(LoadSome(input + c, count), LoadSome(weight + c, count), sum[0]);
        }
      }
      sum[0] = hn::Add(sum[0], LoadSome(job.bias + c, count));
      Activate(job.epilogue, sum);
      StoreSome(sum[0], job.out + x * shape.channels + c, count);
    });
  }
}

// Computes kVectors vectors of kPixels neighbours at once, so that each input is loaded once for
// all that read it. The last tile and the last channels move back to end at the edge, and repeat
// some work.
template <typename D, int kTaps, int kStride, int kPixels, int kVectors>
void TiledRow(const DepthwiseRow& row) {
  using V = hn::Vec<D>;
  constexpr int kSpan = (kPixels - 1) * kStride + kTaps;
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const D d;
  const DepthwiseRow job = row;  // Stores could change the caller's, for all the compiler knows.
  const int64_t channels = job.shape.channels;
  for (int64_t next_x = job.first_pixel; next_x < job.last_pixel; next_x += kPixels) {
    const int64_t x = std::min(next_x, job.shape.output_width - kPixels);
    const int64_t start = x * kStride - job.shape.pad_before;
    const int64_t inside = job.shape.input_width - start;
    for (int64_t next_c = 0; next_c < channels; next_c += kVectors * kWidth) {
      const int64_t c = std::min(next_c, channels - kVectors * kWidth);
      V sums[kPixels * kVectors];
      OARLOCK_UNROLLED
      for (V& sum : sums) sum = hn::Zero(d);
      const float* next_weights = job.weights + c;
      for (int64_t y = 0; y < job.rows; ++y) {
        const float* const row_weights = next_weights;
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          V taps[kTaps];
          next_weights = row_weights;
          OARLOCK_UNROLLED
          for (V& tap : taps) {
            tap = hn::LoadU(d, next_weights + v * kWidth);
            next_weights += job.weight_stride;
          }
          const float* input =
              job.input + (y * job.input_stride + start * channels + c + v * kWidth);
          OARLOCK_UNROLLED
          for (int i = 0; i < kSpan; ++i, input += channels) {
            asm("" : "+r"(input));  // Or each pixel's offset is kept, on the stack.
            if (i < kTaps / 2 && start + i < 0) continue;
            if (i >= kSpan - kTaps / 2 && i >= inside) continue;
            const V value = hn::LoadU(d, input);
            OARLOCK_UNROLLED
            for (int tap = i % kStride; tap < kTaps; tap += kStride) {
              const int at = (i - tap) / kStride * kVectors + v;
              if (i < tap || at >= kPixels * kVectors) continue;
              sums[at] = hn::MulAdd(value, taps[tap], sums[at]);
              Settle(sums[at]);
            }
          }
        }
      }
      // Not before the products, each of which a large bias would round.
      OARLOCK_UNROLLED
      for (int i = 0; i < kPixels * kVectors; ++i)
        sums[i] = hn::Add(sums[i], hn::LoadU(d, job.bias + c + i % kVectors * kWidth));
      Activate(job.epilogue, sums);
      float* out = job.out + x * channels + c;
      OARLOCK_UNROLLED
      for (int i = 0; i < kPixels * kVectors; i += kVectors, out += channels) {
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[i + v], d, out + v * kWidth);
      }
    }
  }
}

constexpr DepthwiseKernel kAny = {AnyRow, 1};
template <typename D, int kTaps, int kStride, int kPixels, int kVectors = 1>
constexpr DepthwiseKernel kTiled = {TiledRow<D, kTaps, kStride, kPixels, kVectors>, kPixels};

template <typename D, int kTaps, int kStride>
DepthwiseKernel ByWidth(const DepthwiseShape& shape) {
  const int64_t width = shape.output_width;
  // Pixels that lie a power of two apart share a few sets of the cache, where a line does not last
  // until its second half is wanted.
  if constexpr (HWY_MAX_BYTES == 32) {
    if (shape.channels * kStride % 128 == 0 && width >= 4) return kTiled<D, kTaps, kStride, 4, 2>;
  }
  const auto work = [&](int64_t pixels) { return (width + pixels - 1) / pixels * (pixels + 2); };
  if (width >= 8 && work(8) <= work(7) && work(8) <= work(5)) return kTiled<D, kTaps, kStride, 8>;
  if (width >= 7 && work(7) <= work(5)) return kTiled<D, kTaps, kStride, 7>;
  return width >= 5 ? kTiled<D, kTaps, kStride, 5> : kAny;
}

template <typename D>
DepthwiseKernel ByKernel(const DepthwiseShape& shape) {
  const bool unit = shape.stride == 1;
  if (shape.kernel_width == 3) return unit ? ByWidth<D, 3, 1>(shape) : ByWidth<D, 3, 2>(shape);
  if (shape.kernel_width == 5) return unit ? ByWidth<D, 5, 1>(shape) : ByWidth<D, 5, 2>(shape);
  return shape.kernel_width == 7 && unit && shape.output_width >= 7 ? kTiled<D, 7, 1, 7> : kAny;
}

}  // namespace

DepthwiseKernel ChooseDepthwiseOfTarget([[maybe_unused]] const DepthwiseShape& shape) {
#if HWY_MAX_BYTES >= 32
  if (shape.dilation == 1 && shape.stride <= 2 && shape.channels >= 8 &&
      std::max(shape.pad_before, shape.pad_after) <= shape.kernel_width / 2) {
    return shape.channels >= kLanes<float> ? ByKernel<hn::ScalableTag<float>>(shape)
                                           : ByKernel<hn::CappedTag<float, 8>>(shape);
  }
#endif
  return kAny;
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(ChooseDepthwiseOfTarget);
DepthwiseKernel ChooseDepthwise(const DepthwiseShape& shape) {
  return HWY_DYNAMIC_DISPATCH(ChooseDepthwiseOfTarget)(shape);
}

}  // namespace oarlock
#endif
