#include "kernels/cpu/dense/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/simd/winograd.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "kernels/cpu/dense/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {
namespace {

using V = Vector<float>;
using winograd::kFar;
using winograd::kInputs;
using winograd::kNear;
using winograd::kOutputs;
using winograd::Tile;

constexpr float kNear2 = kNear * kNear;
constexpr float kFar2 = kFar * kFar;

HWY_INLINE V Plus(V sum, float factor, V v) { return hn::MulAdd(Splat(factor), v, sum); }

HWY_INLINE void ToPoints(V (&d)[kInputs]) {
  const V near_even = Plus(d[4], -kFar2, d[2]);
  const V near_odd = Plus(d[3], -kFar2, d[1]);
  const V far_even = Plus(d[4], -kNear2, d[2]);
  const V far_odd = Plus(d[3], -kNear2, d[1]);
  d[0] = Plus(Plus(d[4], -kNear2 - kFar2, d[2]), kNear2 * kFar2, d[0]);
  d[5] = Plus(Plus(d[5], -kNear2 - kFar2, d[3]), kNear2 * kFar2, d[1]);
  d[1] = Plus(near_even, kNear, near_odd);
  d[2] = Plus(near_even, -kNear, near_odd);
  d[3] = Plus(far_even, kFar, far_odd);
  d[4] = Plus(far_even, -kFar, far_odd);
}

HWY_INLINE void FromPoints(const V (&m)[kInputs], V (&y)[kOutputs]) {
  const V near_even = hn::Add(m[1], m[2]);
  const V near_odd = hn::Sub(m[1], m[2]);
  const V far_even = hn::Add(m[3], m[4]);
  const V far_odd = hn::Sub(m[3], m[4]);
  y[0] = hn::Add(m[0], hn::Add(near_even, far_even));
  y[1] = Plus(hn::Mul(Splat(kNear), near_odd), kFar, far_odd);
  y[2] = Plus(hn::Mul(Splat(kNear2), near_even), kFar2, far_even);
  y[3] = Plus(Plus(m[5], kNear * kNear2, near_odd), kFar * kFar2, far_odd);
}

void Energies(const float* pixels, int64_t count, int64_t channels, const float* weights,
              float* energies) {
  for (int64_t i = 0; i < count; ++i, pixels += channels) {
    V sum = Splat(0.0F);
    ForEachVector<float>(channels, [&](int64_t c, int64_t lanes) OARLOCK_INLINED {
      const V term = hn::Mul(LoadSome(pixels + c, lanes), LoadSome(weights + c, lanes));
      sum = hn::MulAdd(term, term, sum);
    });
    energies[i] = hn::ReduceSum(hn::ScalableTag<float>(), sum);
  }
}

void TransformInput(const Tile& given, const float* image, float* points) {
  const Tile tile = given;
  ForEachVector<float>(tile.channels, [&](int64_t c, int64_t count) OARLOCK_INLINED {
    V rows[kInputs][kInputs];
    for (int i = 0; i < kInputs; ++i) {
      const int64_t y = tile.y + i;
      const int64_t width = y >= 0 && y < tile.height ? tile.width : 0;
      V row[kInputs];
      OARLOCK_UNROLLED
      for (int j = 0; j < kInputs; ++j) {
        const int64_t x = tile.x + j;
        row[j] = x >= 0 && x < width ? LoadSome(image + (y * width + x) * tile.channels + c, count)
                                     : Splat(0.0F);
      }
      ToPoints(row);
      OARLOCK_UNROLLED
      for (int j = 0; j < kInputs; ++j) rows[j][i] = row[j];
    }
    for (int j = 0; j < kInputs; ++j) {
      V column[kInputs];
      OARLOCK_UNROLLED
      for (int i = 0; i < kInputs; ++i) column[i] = rows[j][i];
      ToPoints(column);
      OARLOCK_UNROLLED
      for (int i = 0; i < kInputs; ++i) {
        StoreSome(column[i], points + (i * kInputs + j) * tile.point_stride + c, count);
      }
    }
  });
}

void TransformOutput(const Tile& given, const float* points, const float* bias,
                     const float* residual, const Epilogue& epilogue, float* image) {
  const Tile tile = given;
  const int64_t columns = tile.width - tile.x;
  ForEachVector<float>(tile.channels, [&](int64_t c, int64_t count) OARLOCK_INLINED {
    V rows[kOutputs][kInputs];
    for (int j = 0; j < kInputs; ++j) {
      V column[kInputs];
      V sums[kOutputs];
      OARLOCK_UNROLLED
      for (int i = 0; i < kInputs; ++i) {
        column[i] = LoadSome(points + (i * kInputs + j) * tile.point_stride + c, count);
      }
      FromPoints(column, sums);
      OARLOCK_UNROLLED
      for (int i = 0; i < kOutputs; ++i) rows[i][j] = sums[i];
    }
    const V shift = bias ? LoadSome(bias + c, count) : Splat(0.0F);
    for (int i = 0; i < kOutputs && tile.y + i < tile.height; ++i) {
      const int64_t start = ((tile.y + i) * tile.width + tile.x) * tile.channels + c;
      V sums[kOutputs];
      FromPoints(rows[i], sums);
      OARLOCK_UNROLLED
      for (int j = 0; j < kOutputs; ++j) {
        sums[j] = hn::Add(sums[j], shift);
        if (residual && j < columns) {
          sums[j] = hn::Add(sums[j], LoadSome(residual + start + j * tile.channels, count));
        }
      }
      Activate(epilogue, sums);
      OARLOCK_UNROLLED
      for (int j = 0; j < kOutputs; ++j) {
        if (j < columns) StoreSome(sums[j], image + start + j * tile.channels, count);
      }
    }
  });
}

}  // namespace

const winograd::Transforms* TransformsOfTarget() {
  static constexpr winograd::Transforms kTransforms = {Energies, TransformInput, TransformOutput};
  return &kTransforms;
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(TransformsOfTarget);
const winograd::Transforms& winograd::TransformsOfMachine() {
  return *HWY_DYNAMIC_DISPATCH(TransformsOfTarget)();
}

}  // namespace oarlock
#endif
