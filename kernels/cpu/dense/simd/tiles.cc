#include "kernels/cpu/dense/simd/tiles.h"

#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/dense/simd/tiles.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h.
#include "kernels/cpu/dense/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::HWY_NAMESPACE {
namespace {

using V = Vector<float>;
constexpr int64_t kWidth = kLanes<float>;

// The sums, a row of the panel and one broadcast must fit in 32 registers, or in 16.
constexpr int kMaxVectors = kWidth == 16 ? 4 : 2;
constexpr int64_t kLongDepth = 256;
constexpr int MaxRows(int vectors) { return kWidth < 8 ? 4 : vectors == kMaxVectors ? 6 : 8; }

// Into the second-level cache. The address may lie past the end of the weights.
HWY_INLINE void Fetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Computes `tiles` tiles from the row `first` on. Each step of each tile fetches `ahead_step`
// bytes.
template <int kRows, int kVectors>
void MultiplyTiles(const PanelProduct& job, int64_t first, int64_t tiles, uintptr_t ahead,
                   int64_t ahead_step) {
  const int64_t tail = job.columns - (kVectors - 1) * kWidth;
  for (; tiles > 0; --tiles, first += kRows) {
    const float* rows[kRows];
    V sums[kRows * kVectors];
    OARLOCK_UNROLLED
    for (int r = 0; r < kRows; ++r) rows[r] = job.left + job.row_offsets[first + r];
    OARLOCK_UNROLLED
    for (V& sum : sums) sum = Splat(0.0F);

    // In a long product there is time to fetch the tile's place, and the start of the next rows.
    if (job.depth >= kLongDepth) {
      const float* place = (job.addend ? job.addend : job.out) + first * job.out_stride;
      for (int r = 0; r < kRows; ++r, place += job.out_stride) {
        for (int64_t j = 0; j < job.columns; j += 16) __builtin_prefetch(place + j, 1, 2);
        if (tiles > 1) {
          const float* next = job.left + job.row_offsets[first + kRows + r] + job.column_offsets[0];
          for (int j = 0; j < 64; j += 16) __builtin_prefetch(next + j, 0, 2);
        }
      }
    }

    const float* panel = job.panel;
    const int64_t* const end = job.column_offsets + job.depth;
    for (const int64_t* offset = job.column_offsets; offset != end; ++offset) {
      V weights[kVectors];
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v) weights[v] = LoadSome(panel + v * kWidth);
      panel += kVectors * kWidth;
      // With few tiles, a step of a wide panel is more than one cache line.
      Fetch(ahead);
      if (kVectors > 2) Fetch(ahead + ahead_step / 2);
      ahead += ahead_step;
      OARLOCK_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const V element = Splat(rows[r][*offset]);
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          sums[r * kVectors + v] = hn::MulAdd(element, weights[v], sums[r * kVectors + v]);
        }
      }
    }

    // Not before the products, each of which a large bias would round.
    if (job.bias) {
      OARLOCK_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i)
        sums[i] = hn::Add(sums[i], LoadSome(job.bias + i % kVectors * kWidth));
    }
    const int64_t stride = job.out_stride;
    const auto for_each_sum = [&](auto* row, const auto& body) OARLOCK_INLINED {
      OARLOCK_UNROLLED
      for (int r = 0; r < kRows; ++r, row += stride) {
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          body(sums[r * kVectors + v], row + v * kWidth, v + 1 < kVectors ? kWidth : tail);
        }
      }
    };
    if (job.addend) {
      for_each_sum(job.addend + first * stride,
                   [](V& sum, const float* at, int64_t count)
                       OARLOCK_INLINED { sum = hn::Add(sum, LoadSome(at, count)); });
    }
    Activate(job.epilogue, sums);
    for_each_sum(job.out + first * stride, [](V& sum, float* at, int64_t count)
                                               OARLOCK_INLINED { StoreSome(sum, at, count); });
  }
}

using TileFunction = void (*)(const PanelProduct&, int64_t, int64_t, uintptr_t, int64_t);

template <int kVectors, int... kIndices>
constexpr std::array<TileFunction, 8> ByRows(std::integer_sequence<int, kIndices...>) {
  return {MultiplyTiles<kIndices + 1, kVectors>...};
}

template <int... kIndices>
constexpr auto ByVectorsAndRows(std::integer_sequence<int, kIndices...>) {
  return std::array{
      ByRows<kIndices + 1>(std::make_integer_sequence<int, MaxRows(kIndices + 1)>())...};
}

// Tiles differ in height by one at most, since a very short one would wait for its own sums.
void MultiplyPanel(const PanelProduct& job) {
  static constexpr auto kFunctions =
      ByVectorsAndRows(std::make_integer_sequence<int, kMaxVectors>());
  const auto vectors = static_cast<int>((job.columns + kWidth - 1) / kWidth);
  const int64_t tiles = (job.rows + MaxRows(vectors) - 1) / MaxRows(vectors);
  const int64_t height = job.rows / tiles;
  const int64_t taller = job.rows % tiles;
  const int64_t steps = tiles * job.depth;
  const int64_t step = job.prefetch_bytes > 0 ? (job.prefetch_bytes + steps - 1) / steps : 0;
  const auto ahead = reinterpret_cast<uintptr_t>(job.panel + job.depth * vectors * kWidth);
  if (taller > 0) kFunctions[vectors - 1][height](job, 0, taller, ahead, step);
  kFunctions[vectors - 1][height - 1](job, taller * (height + 1), tiles - taller,
                                      ahead + taller * job.depth * step, step);
}

}  // namespace

const TileKernels* TilesOfTarget() {
  static constexpr TileKernels kKernels = {kWidth, kMaxVectors, MultiplyPanel};
  return &kKernels;
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(TilesOfTarget);
const TileKernels& Tiles() { return *HWY_DYNAMIC_DISPATCH(TilesOfTarget)(); }

}  // namespace oarlock
#endif
