#include "kernels/cpu/dense/simd/tiles.h"

#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu/dense/simd/instruction_set.h"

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
constexpr int kFullVectors = kWidth == 16 ? 4 : 2;
constexpr int64_t kLongDepth = 256;
// With more rows, the arithmetic takes longer than reading the weights.
constexpr int64_t kLegRows = kWidth + kWidth / 4;
constexpr int64_t kLegBytes = 16 << 10;
template <typename Kind>
constexpr int MaxRows(int vectors) {
  return kWidth < 8 || vectors > kFullVectors ? 4 : vectors == kFullVectors ? Kind::kFullRows : 8;
}

// Into the second-level cache. The address may lie past the end of the weights.
HWY_INLINE void Fetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

using Integers = hn::ScalableTag<int32_t>;

// The kinds of arithmetic. Each step of a product takes kTerms elements of the left matrix and
// kStepBytes of the panel for each lane.
struct Floats {
  using Sum = V;
  static constexpr int kTerms = 1;
  static constexpr int kFullRows = 6;
  // Four rows of three vectors take fewer loads than six of two, and every register of AVX2.
  static constexpr int kMaxVectors = kWidth == 8 ? 3 : kFullVectors;
  static constexpr int64_t kStepBytes = sizeof(float);
  static HWY_INLINE V Start(const PanelProduct&, int) { return Splat(0.0F); }
  static HWY_INLINE V Weights(const std::byte* at) {
    return LoadSome(reinterpret_cast<const float*>(at));
  }
  static HWY_INLINE V Element(const float* at) { return Splat(*at); }
  static HWY_INLINE V Add(V element, V weights, V sum) { return hn::MulAdd(element, weights, sum); }
  static HWY_INLINE V Finish(const PanelProduct&, int, V sum) { return sum; }
};

// For few columns. Each has kCount lanes, which take neighbouring terms and are added at the end.
template <int kCount>
struct FewColumns : Floats {
  static constexpr int kTerms = kCount;
  static constexpr int kMaxVectors = 1;
  static HWY_INLINE V Element(const float* at) {
    if (kTerms == 4) return hn::LoadDup128(hn::DFromV<V>(), at);
    double pair;
    std::memcpy(&pair, at, sizeof(pair));
    return hn::BitCast(hn::DFromV<V>(), Splat(pair));
  }
  static HWY_INLINE V Finish(const PanelProduct&, int, V sum) {
    const hn::DFromV<V> d;
    sum = hn::Add(sum, hn::Reverse2(d, sum));
    if (kTerms == 4) sum = hn::Add(sum, hn::Reverse4(d, sum));
    const auto firsts = hn::And(hn::ShiftLeft<kTerms / 2>(hn::Iota(Integers(), 0)),
                                hn::Set(Integers(), kWidth - 1));
    return hn::TableLookupLanes(sum, hn::IndicesFromVec(d, firsts));
  }
};

struct Words {
  using Sum = hn::Vec<Integers>;
  static constexpr int kTerms = 1;
  [[maybe_unused]] static constexpr int kFullRows = 6;
  [[maybe_unused]] static constexpr int kMaxVectors = kFullVectors;
  [[maybe_unused]] static constexpr bool kSigned = true;
  static HWY_INLINE Sum Start(const PanelProduct& job, int vector) {
    return hn::LoadU(Integers(), job.starts + vector * kWidth);
  }
  static HWY_INLINE Sum Element(const float* at) { return hn::BitCast(Integers(), Splat(*at)); }
  static HWY_INLINE V Finish(const PanelProduct& job, int vector, Sum sum) {
    return hn::Mul(hn::ConvertTo(hn::DFromV<V>(), sum), LoadSome(job.factors + vector * kWidth));
  }
};

#if HWY_TARGET <= HWY_AVX2
// Two i16 to a word. Without VNNI, the instruction that takes bytes would saturate.
struct Pairs : Words {
  using Part = int16_t;
  using Parts = hn::ScalableTag<Part>;
  static constexpr int64_t kStepBytes = 2;
  static constexpr int32_t kOffset = 0;
  static HWY_INLINE Sum Weights(const std::byte* at) {
    const auto bytes = hn::LoadU(hn::Rebind<int8_t, Parts>(), reinterpret_cast<const int8_t*>(at));
    return hn::BitCast(Integers(), hn::PromoteTo(Parts(), bytes));
  }
  static HWY_INLINE Sum Add(Sum element, Sum weights, Sum sum) {
    return hn::Add(sum, hn::WidenMulPairwiseAdd(Integers(), hn::BitCast(Parts(), element),
                                                hn::BitCast(Parts(), weights)));
  }
};

// Four to a word, which that instruction takes if none is above 127.
struct Naturals : Words {
  using Part = uint8_t;
  static constexpr int kFullRows = kWidth == 16 ? 6 : 5;  // A register holds the ones.
  static constexpr bool kSigned = false;
  static constexpr int64_t kStepBytes = 4;
  static constexpr int32_t kOffset = 0;
  static HWY_INLINE Sum Weights(const std::byte* at) {
    return hn::LoadU(Integers(), reinterpret_cast<const int32_t*>(at));
  }
  static HWY_INLINE Sum Add(Sum element, Sum weights, Sum sum) {
    const Pairs::Parts halves;
    const auto pairs =
        hn::SatWidenMulPairwiseAdd(halves, hn::BitCast(hn::ScalableTag<Part>(), element),
                                   hn::BitCast(hn::ScalableTag<int8_t>(), weights));
    return hn::Add(sum, hn::WidenMulPairwiseAdd(Integers(), pairs, hn::Set(halves, 1)));
  }
};
#endif

#if HWY_TARGET != HWY_AVX2
// Four u8 to a word, for VNNI. The baseline computes so too, which lets any machine test it.
struct Quads : Words {
  using Part = uint8_t;
  static constexpr int64_t kStepBytes = 4;
  static constexpr int32_t kOffset = 128;
  static HWY_INLINE Sum Weights(const std::byte* at) {
    return hn::LoadU(Integers(), reinterpret_cast<const int32_t*>(at));
  }
  static HWY_INLINE Sum Add(Sum element, Sum weights, Sum sum) {
#if HWY_TARGET == HWY_AVX3
    // Highway has it only in a target that asks for more than VNNI.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(element.raw), "v"(weights.raw));
    return sum;
#else
    return hn::SumOfMulQuadAccumulate(Integers(), hn::BitCast(hn::ScalableTag<Part>(), element),
                                      hn::BitCast(hn::ScalableTag<int8_t>(), weights), sum);
#endif
  }
};
#endif

// Some steps of a product. Between such legs its sums wait as they are, so no bit changes.
struct Leg {
  const std::byte* panel;
  const int64_t* offsets;
  const int64_t* end;
  const void* resumed;  // The sums so far, or null.
  void* paused;         // Where they go, unless this is the last leg.
  int64_t ahead_step;   // Each step of each tile fetches so many bytes.
};

// Computes `tiles` tiles from the row `first` on.
template <typename Kind, int kRows, int kVectors>
void MultiplyTiles(const PanelProduct& job, const Leg& leg, int64_t first, int64_t tiles,
                   uintptr_t ahead) {
  using Sum = Kind::Sum;
  const int64_t ahead_step = leg.ahead_step;
  const int64_t tail = job.columns - (kVectors - 1) * kWidth;
  for (; tiles > 0; --tiles, first += kRows) {
    const float* rows[kRows];
    Sum totals[kRows * kVectors];
    OARLOCK_UNROLLED
    for (int r = 0; r < kRows; ++r) rows[r] = job.left + job.row_offsets[first + r];
    OARLOCK_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) totals[i] = Kind::Start(job, i % kVectors);
    if (leg.resumed) {
      OARLOCK_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i)
        totals[i] = static_cast<const Sum*>(leg.resumed)[first * kVectors + i];
    }

    // In a long product there is time to fetch the tile's place, and the start of the next rows.
    if (job.depth >= kLongDepth && !leg.paused) {
      const float* place = (job.addend ? job.addend : job.out) + first * job.out_stride;
      for (int r = 0; r < kRows; ++r, place += job.out_stride) {
        for (int64_t j = 0; j < job.columns; j += 16) __builtin_prefetch(place + j, 1, 2);
        if (tiles > 1) {
          const float* next = job.left + job.row_offsets[first + kRows + r] + job.column_offsets[0];
          for (int j = 0; j < 64; j += 16) __builtin_prefetch(next + j, 0, 2);
        }
      }
    }

    const std::byte* panel = leg.panel;
    const int64_t* const end = leg.end;
    for (const int64_t* offset = leg.offsets; offset != end; offset += Kind::kTerms) {
      Sum weights[kVectors];
      OARLOCK_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        weights[v] = Kind::Weights(panel + v * kWidth * Kind::kStepBytes);
      panel += kVectors * kWidth * Kind::kStepBytes;
      // With few tiles, a step of a wide panel is more than one cache line.
      Fetch(ahead);
      if (kVectors * kWidth > 32) Fetch(ahead + ahead_step / 2);
      ahead += ahead_step;
      OARLOCK_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const auto element = Kind::Element(rows[r] + *offset);
        OARLOCK_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          totals[r * kVectors + v] = Kind::Add(element, weights[v], totals[r * kVectors + v]);
          Settle(totals[r * kVectors + v]);
        }
      }
    }

    if (leg.paused) {
      OARLOCK_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i)
        static_cast<Sum*>(leg.paused)[first * kVectors + i] = totals[i];
      continue;
    }

    V sums[kRows * kVectors];
    OARLOCK_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = Kind::Finish(job, i % kVectors, totals[i]);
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

using TileFunction = void (*)(const PanelProduct&, const Leg&, int64_t, int64_t, uintptr_t);

template <typename Kind, int kVectors, int... kIndices>
constexpr std::array<TileFunction, 8> ByRows(std::integer_sequence<int, kIndices...>) {
  return {MultiplyTiles<Kind, kIndices + 1, kVectors>...};
}

template <typename Kind, int... kIndices>
constexpr auto ByVectorsAndRows(std::integer_sequence<int, kIndices...>) {
  return std::array<std::array<TileFunction, 8>, sizeof...(kIndices)>{ByRows<Kind, kIndices + 1>(
      std::make_integer_sequence<int, MaxRows<Kind>(kIndices + 1)>())...};
}

// Tiles differ in height by one at most, since a very short one would wait for its own sums.
template <typename Kind>
void MultiplyPanel(const PanelProduct& job) {
  static constexpr auto kFunctions =
      ByVectorsAndRows<Kind>(std::make_integer_sequence<int, Kind::kMaxVectors>());
  const auto vectors = static_cast<int>((job.columns + kWidth - 1) / kWidth);
  const int64_t tiles = (job.rows + MaxRows<Kind>(vectors) - 1) / MaxRows<Kind>(vectors);
  const int64_t height = job.rows / tiles;
  const int64_t taller = job.rows % tiles;
  const auto run = [&](const Leg& leg, const void* prefetch) {
    const auto ahead = reinterpret_cast<uintptr_t>(prefetch);
    const int64_t tile_bytes = (leg.end - leg.offsets) / Kind::kTerms * leg.ahead_step;
    if (taller > 0) kFunctions[vectors - 1][height](job, leg, 0, taller, ahead);
    kFunctions[vectors - 1][height - 1](job, leg, taller * (height + 1), tiles - taller,
                                        ahead + taller * tile_bytes);
  };
  const int64_t steps = tiles * (job.depth / Kind::kTerms);
  Leg leg = {static_cast<const std::byte*>(job.panel),
             job.column_offsets,
             job.column_offsets + job.depth,
             nullptr,
             nullptr,
             job.prefetch_bytes > 0 ? (job.prefetch_bytes + steps - 1) / steps : 0};
  if (job.prefetch_bytes <= kLegBytes || tiles == 1 || job.rows > kLegRows)
    return run(leg, job.prefetch);

  // Few rows wait for memory. They all pass over a leg while it is in the first-level cache, and
  // fetch the next, so that the weights come in an even stream.
  typename Kind::Sum sums[kLegRows * Kind::kMaxVectors];
  const int64_t step_bytes = vectors * kWidth * Kind::kStepBytes;
  const int64_t leg_steps = kLegBytes / step_bytes;
  for (const int64_t* const end = leg.end; leg.offsets != end;
       leg.offsets = leg.end, leg.resumed = sums) {
    leg.end = leg.offsets + std::min(end - leg.offsets, leg_steps * Kind::kTerms);
    leg.paused = leg.end == end ? nullptr : sums;
    run(leg, leg.panel + leg_steps * step_bytes);
    leg.panel += leg_steps * step_bytes;
  }
}

void Dequantize(const int8_t* source, const float* factors, int64_t rows, int64_t width,
                float* target) {
  for (int64_t row = 0; row < rows; ++row, source += width, target += width) {
    for (int64_t j = 0; j < width; j += kWidth) {
      const auto whole =
          hn::PromoteTo(Integers(), hn::LoadU(hn::Rebind<int8_t, Integers>(), source + j));
      StoreSome(hn::Mul(hn::ConvertTo(hn::DFromV<V>(), whole), LoadSome(factors + j)), target + j);
    }
  }
}

// The order of operations is that of the op's body, since one ulp can change a rounded result.
template <typename Kind>
bool Quantize(const float* source, int64_t count, Rounding rounding, uint32_t* words) {
  const hn::Rebind<typename Kind::Part, Integers> parts;
  const V factor = Splat(127 * (1 / rounding.scale));
  const V limit = Splat(rounding.scale);
  auto* target = reinterpret_cast<typename Kind::Part*>(words);
  auto lost = hn::MaskFalse(hn::DFromV<V>());
  ForEachVector<float>(count, [&](int64_t i, int64_t some) OARLOCK_INLINED {
    V x = LoadSome(source + i, some);
    lost = hn::Or(lost, Kind::kSigned ? hn::IsNaN(x) : hn::Not(hn::Ge(x, Splat(0.0F))));
    if (rounding.ties_to_even) {
      x = hn::Clamp(hn::Mul(factor, x), Splat(-128.0F), Splat(127.0F));
    } else {
      x = hn::Mul(factor, hn::Clamp(x, hn::Neg(limit), limit));
      x = hn::Trunc(hn::Add(x, hn::CopySign(Splat(0x1.fffffep-2F), x)));
    }
    const auto whole =
        hn::DemoteTo(parts, hn::Add(hn::NearestInt(x), hn::Set(Integers(), Kind::kOffset)));
    if (some == kWidth) return hn::StoreU(whole, parts, target + i);
    hn::StoreN(whole, parts, target + i,
               (some + Kind::kStepBytes - 1) / Kind::kStepBytes * Kind::kStepBytes);
  });
  return hn::AllFalse(hn::DFromV<V>(), lost);
}

template <typename Kind>
constexpr IntegerKernels kIntegers = {MultiplyPanel<Kind>, Kind::kMaxVectors, Kind::kStepBytes,
                                      Kind::kOffset, Quantize<Kind>};

template <typename Any, typename NotNegative = Any>
constexpr TileKernels kKernelsWith = {
    kWidth,
    Floats::kMaxVectors,
    {MultiplyPanel<Floats>, MultiplyPanel<FewColumns<2>>, MultiplyPanel<FewColumns<4>>},
    Dequantize,
    kIntegers<Any>,
    kIntegers<NotNegative>};

}  // namespace

const TileKernels* TilesOfTarget() {
#if HWY_TARGET == HWY_AVX3
  return HasVnni() ? &kKernelsWith<Quads> : &kKernelsWith<Pairs, Naturals>;
#elif HWY_TARGET == HWY_AVX2
  return &kKernelsWith<Pairs, Naturals>;
#else
  return &kKernelsWith<Quads>;
#endif
}

}  // namespace oarlock::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock {

HWY_EXPORT(TilesOfTarget);
const TileKernels& Tiles() { return *HWY_DYNAMIC_DISPATCH(TilesOfTarget)(); }

}  // namespace oarlock
#endif
