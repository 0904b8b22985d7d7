#include "kernels/cpu/tensor/simd.h"

// Each target compiles this file again, and these loops gain nothing from newer ones.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/tensor/simd.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::tensor_ops::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Transposes 4 rows by kTileColumns. Each 128-bit lane does its own 4 by 4 square.
constexpr int64_t kTileColumns = HWY_MAX_BYTES >= 32 ? 8 : 4;

HWY_INLINE void TransposeTile(const uint32_t* source, int64_t source_stride, uint32_t* target,
                              int64_t target_stride) {
  const hn::FixedTag<uint32_t, kTileColumns> d;
  const hn::FixedTag<uint32_t, 4> lane;
  const hn::Repartition<uint64_t, decltype(d)> pairs;
  hn::Vec<decltype(d)> in[4];
  for (int c = 0; c < 4; ++c) {
#if HWY_MAX_BYTES >= 32
    in[c] = hn::Combine(d, hn::LoadU(lane, source + (c + 4) * source_stride),
                        hn::LoadU(lane, source + c * source_stride));
#else
    in[c] = hn::LoadU(lane, source + c * source_stride);
#endif
  }
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, in[0], in[1]));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, in[2], in[3]));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, in[0], in[1]));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, in[2], in[3]));
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23)), d, target);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23)), d, target + target_stride);
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23)), d,
             target + 2 * target_stride);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23)), d,
             target + 3 * target_stride);
}

void Transpose32(const uint32_t* source, int64_t source_stride, uint32_t* target,
                 int64_t target_stride, int64_t rows, int64_t columns) {
  const int64_t tiled_rows = rows / 4 * 4;
  const int64_t tiled_columns = columns / kTileColumns * kTileColumns;
  // Sixteen columns are a cache line of the target, which is then written at one visit.
  for (int64_t first = 0; first < tiled_columns; first += 16) {
    for (int64_t r = 0; r < tiled_rows; r += 4) {
      for (int64_t c = first; c < HWY_MIN(first + 16, tiled_columns); c += kTileColumns) {
        TransposeTile(source + c * source_stride + r, source_stride, target + r * target_stride + c,
                      target_stride);
      }
    }
  }
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = r < tiled_rows ? tiled_columns : 0; c < columns; ++c) {
      target[r * target_stride + c] = source[c * source_stride + r];
    }
  }
}

void Gather32(const uint32_t* source, const int32_t* indices, uint32_t* target, int64_t count) {
  const hn::ScalableTag<uint32_t> d;
  const hn::RebindToSigned<decltype(d)> di;
  const int64_t lanes = hn::Lanes(d);
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    hn::StoreU(hn::GatherIndex(d, source, hn::LoadU(di, indices + i)), d, target + i);
  }
  for (; i < count; ++i) target[i] = source[indices[i]];
}

void BlendRows(const float* source, const int32_t* rows, const float* weights, int taps,
               float* target, int64_t count) {
  const hn::ScalableTag<float> d;
  const int64_t lanes = hn::Lanes(d);
  for (int64_t i = 0; i < count; i += lanes) {
    auto sum = hn::Zero(d);
    for (int k = 0; k < taps; ++k) {
      const auto term = hn::LoadN(d, source + rows[k] * count + i, count - i);
      sum = hn::MulAdd(hn::Set(d, weights[k]), term, sum);
    }
    if (i + lanes <= count) {
      hn::StoreU(sum, d, target + i);
    } else {
      hn::StoreN(sum, d, target + i, count - i);
    }
  }
}

void BlendElements(const float* source, const int32_t* indices, const float* weights, int taps,
                   float* target, int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    auto sum = hn::Zero(d);
    for (int k = 0; k < taps; ++k) {
      const auto term =
          hn::GatherIndex(d, source, hn::LoadN(di, indices + k * count + i, count - i));
      sum = hn::MulAdd(hn::LoadN(d, weights + k * count + i, count - i), term, sum);
    }
    hn::StoreN(sum, d, target + i, count - i);
  }
}

void Sigmoid(float* values, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto one = hn::Set(d, 1);
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto x = hn::LoadN(d, values + i, count - i);
    const auto bounded = hn::Clamp(x, hn::Set(d, -80), hn::Set(d, 80));
    const auto y = hn::Div(one, hn::Add(one, hn::Exp(d, hn::Neg(bounded))));
    hn::StoreN(hn::IfThenElse(hn::IsNaN(x), x, y), d, values + i, count - i);
  }
}

void Tanh(float* values, int64_t count) {
  const hn::ScalableTag<float> d;
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto x = hn::LoadN(d, values + i, count - i);
    hn::StoreN(hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x)), d, values + i, count - i);
  }
}

}  // namespace oarlock::tensor_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::tensor_ops {

HWY_EXPORT(Transpose32);
HWY_EXPORT(Gather32);
HWY_EXPORT(BlendRows);
HWY_EXPORT(BlendElements);
HWY_EXPORT(Sigmoid);
HWY_EXPORT(Tanh);

void Transpose32(const uint32_t* source, int64_t source_stride, uint32_t* target,
                 int64_t target_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(Transpose32)(source, source_stride, target, target_stride, rows, columns);
}

void Gather32(const uint32_t* source, const int32_t* indices, uint32_t* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(Gather32)(source, indices, target, count);
}

void BlendRows(const float* source, const int32_t* rows, const float* weights, int taps,
               float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(BlendRows)(source, rows, weights, taps, target, count);
}

void BlendElements(const float* source, const int32_t* indices, const float* weights, int taps,
                   float* target, int64_t count) {
  HWY_DYNAMIC_DISPATCH(BlendElements)(source, indices, weights, taps, target, count);
}

void Sigmoid(float* values, int64_t count) { HWY_DYNAMIC_DISPATCH(Sigmoid)(values, count); }

void Tanh(float* values, int64_t count) { HWY_DYNAMIC_DISPATCH(Tanh)(values, count); }

void Relu(float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
}

}  // namespace oarlock::tensor_ops
#endif
