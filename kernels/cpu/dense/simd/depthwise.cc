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
  for (int64_t x = 0; x < shape.output_width; ++x) {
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

// Computes kPixels neighbours at once, so that each input is loaded once for all that read it. The
// last tile and the last vector of channels move back to end at the edge, and repeat some work.
template <typename D, int kTaps, int kStride, int kPixels>
void TiledRow(const DepthwiseRow& row) {
  using V = hn::Vec<D>;
  constexpr int kSpan = (kPixels - 1) * kStride + kTaps;
  constexpr int64_t kWidth = hn::MaxLanes(D());
  const D d;
  const DepthwiseRow job = row;  // Stores could change the caller's, for all the compiler knows.
  const int64_t channels = job.shape.channels;
  for (int64_t next_x = 0; next_x < job.shape.output_width; next_x += kPixels) {
    const int64_t x = std::min(next_x, job.shape.output_width - kPixels);
    const int64_t start = x * kStride - job.shape.pad_before;
    const int64_t inside = job.shape.input_width - start;
    for (int64_t next_c = 0; next_c < channels; next_c += kWidth) {
      const int64_t c = std::min(next_c, channels - kWidth);
      V sums[kPixels];
      OARLOCK_UNROLLED
      for (V& sum : sums) sum = hn::Zero(d);
      const float* weights = job.weights + c;
      for (int64_t y = 0; y < job.rows; ++y) {
        V taps[kTaps];
        OARLOCK_UNROLLED
        for (V& tap : taps) {
          tap = hn::LoadU(d, weights);
          weights += job.weight_stride;
        }
        const float* input = job.input + (y * job.input_stride + start * channels + c);
        OARLOCK_UNROLLED
        for (int i = 0; i < kSpan; ++i, input += channels) {
          if (i < kTaps / 2 && start + i < 0) continue;
          if (i >= kSpan - kTaps / 2 && i >= inside) continue;
          const V value = hn::LoadU(d, input);
          OARLOCK_UNROLLED
          for (int tap = i % kStride; tap < kTaps; tap += kStride) {
            const int pixel = (i - tap) / kStride;
            if (i >= tap && pixel < kPixels)
              sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
          }
        }
      }
      // Not before the products, each of which a large bias would round.
      OARLOCK_UNROLLED
      for (V& sum : sums) sum = hn::Add(sum, hn::LoadU(d, job.bias + c));
      Activate(job.epilogue, sums);
      float* out = job.out + x * channels + c;
      OARLOCK_UNROLLED
      for (const V& sum : sums) {
        hn::StoreU(sum, d, out);
        out += channels;
      }
    }
  }
}

template <typename D, int kTaps, int kStride>
DepthwiseFunction ByWidth(int64_t width) {
  const auto work = [&](int64_t pixels) { return (width + pixels - 1) / pixels * (pixels + 2); };
  if (width >= 8 && work(8) <= work(7) && work(8) <= work(5)) return TiledRow<D, kTaps, kStride, 8>;
  if (width >= 7 && work(7) <= work(5)) return TiledRow<D, kTaps, kStride, 7>;
  return width >= 5 ? TiledRow<D, kTaps, kStride, 5> : AnyRow;
}

template <typename D>
DepthwiseFunction ByKernel(const DepthwiseShape& shape) {
  const int64_t width = shape.output_width;
  const bool unit = shape.stride == 1;
  if (shape.kernel_width == 3) return unit ? ByWidth<D, 3, 1>(width) : ByWidth<D, 3, 2>(width);
  if (shape.kernel_width == 5) return unit ? ByWidth<D, 5, 1>(width) : ByWidth<D, 5, 2>(width);
  return shape.kernel_width == 7 && unit && width >= 7 ? TiledRow<D, 7, 1, 7> : AnyRow;
}

}  // namespace

DepthwiseFunction ChooseDepthwiseOfTarget([[maybe_unused]] const DepthwiseShape& shape) {
#if HWY_MAX_BYTES >= 32
  if (shape.dilation == 1 && shape.stride <= 2 && shape.channels >= 8 &&
      std::max(shape.pad_before, shape.pad_after) <= shape.kernel_width / 2) {
    return shape.channels >= kLanes<float> ? ByKernel<hn::ScalableTag<float>>(shape)
                                           : ByKernel<hn::CappedTag<float, 8>>(shape);
  }
#endif
  return AnyRow;
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(ChooseDepthwiseOfTarget);
DepthwiseFunction ChooseDepthwise(const DepthwiseShape& shape) {
  return HWY_DYNAMIC_DISPATCH(ChooseDepthwiseOfTarget)(shape);
}

}  // namespace oarlock
#endif
