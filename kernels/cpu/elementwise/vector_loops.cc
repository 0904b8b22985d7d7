// SIMD loops, for f32. Highway includes this file once for each instruction set.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "kernels/cpu/elementwise/loops.h"

// That leaves AVX-512, AVX2 and the baseline.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/vector_loops.cc"
#include "hwy/foreach_target.h"
#include "kernels/cpu/elementwise/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::elementwise::HWY_NAMESPACE {
namespace {

// Without masked moves, inlining these into every loop would take the compiler long.
#if HWY_TARGET <= HWY_AVX2
#define OARLOCK_PARTIAL HWY_INLINE
#else
#define OARLOCK_PARTIAL HWY_NOINLINE
#endif
OARLOCK_PARTIAL V LoadFirst(const float* in, int64_t count) { return hn::LoadN(kTag, in, count); }
OARLOCK_PARTIAL void StoreFirst(V x, float* out, int64_t count) {
  hn::StoreN(x.lanes, kTag, out, count);
}
#undef OARLOCK_PARTIAL

HWY_INLINE V Load(const float* in) { return hn::LoadU(kTag, in); }

// A source that does not vary is spread over a vector on the stack, and read with a step of 0. So
// one loop without branches serves every mix of broadcasts.
HWY_INLINE const float* RowOf(const Source& source, int64_t row, float* spread) {
  const float* in = static_cast<const float*>(source.data) + row * source.row_stride;
  if (source.varies) return in;
  hn::Store(hn::Set(kTag, *in), kTag, spread);
  return spread;
}

template <typename Function, size_t... kIndex>
HWY_FLATTEN void Loop(const Source* given, void* out, int64_t rows, int64_t columns) {
  const Source sources[] = {given[kIndex]...};
  const int64_t steps[] = {(sources[kIndex].varies ? kLanes : 0)...};
  HWY_ALIGN float spread[sizeof...(kIndex)][kLanes];
  auto* target = static_cast<float*>(out);
  for (int64_t row = 0; row < rows; ++row) {
    const float* in[] = {RowOf(sources[kIndex], row, spread[kIndex])...};
    int64_t left = columns;
    for (; left >= kLanes; left -= kLanes, target += kLanes) {
      hn::StoreU(Function()(Load(in[kIndex])...).lanes, kTag, target);
      ((in[kIndex] += steps[kIndex]), ...);
    }
    if (left == 0) continue;
    StoreFirst(Function()(LoadFirst(in[kIndex], steps[kIndex] ? left : kLanes)...), target, left);
    target += left;
  }
}

template <typename Function, size_t... kIndex>
Formula FormulaOf(std::index_sequence<kIndex...>) {
  return {Loop<Function, kIndex...>, sizeof...(kIndex)};
}

template <typename Function, typename... Arguments>
Formula FormulaOf(V (Function::*)(Arguments...) const) {
  return FormulaOf<Function>(std::index_sequence_for<Arguments...>());
}

struct Floats {
  HWY_NOINLINE void Add(std::string_view name, Formula formula) { formulas[name] = formula; }

  template <typename Function>
  void Define(std::string_view name, Function) {
    Add(name, FormulaOf(&Function::operator()));
  }

  Floats() {
#include "kernels/formulas/activation.inc"
#include "kernels/formulas/arithmetic.inc"
#include "kernels/formulas/real.inc"
#include "kernels/formulas/training.inc"
  }

  Formulas formulas;
};

template <Fold kFold>
HWY_INLINE V Combine(V total, V x) {
  if constexpr (kFold == Fold::kSum) return total + x;
  return Select(IsNan(x), x, kFold == Fold::kMax ? Max(total, x) : Min(total, x));
}

template <Fold kFold>
HWY_INLINE void Update(double& total, double x) {
  if constexpr (kFold == Fold::kSum) {
    total += x;
  } else if (std::isnan(x) || (kFold == Fold::kMax ? x > total : x < total)) {
    total = x;
  }
}

template <Fold kFold>
HWY_INLINE double FoldRow(const float* in, int64_t count) {
  const V start = kFold == Fold::kSum ? 0 : kFold == Fold::kMax ? -kInfinity : kInfinity;
  V parts[] = {start, start, start, start};
  for (; count >= 4 * kLanes; count -= 4 * kLanes, in += 4 * kLanes) {
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) parts[i] = Combine<kFold>(parts[i], Load(in + i * kLanes));
  }
  V total = Combine<kFold>(Combine<kFold>(parts[0], parts[1]), Combine<kFold>(parts[2], parts[3]));
  for (; count > 0; count -= kLanes, in += kLanes) {
    total = Combine<kFold>(total, hn::LoadNOr(start.lanes, kTag, in, count));
  }
  if constexpr (kFold == Fold::kSum) return hn::ReduceSum(kTag, total.lanes);
  if (!All(!IsNan(total))) return std::nan("");
  return kFold == Fold::kMax ? hn::ReduceMax(kTag, total.lanes) : hn::ReduceMin(kTag, total.lanes);
}

// Folds `depth` rows into one row of totals.
template <Fold kFold>
HWY_INLINE void FoldColumns(const float* in, double* totals, int64_t depth, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    const int64_t count = std::min(kLanes, columns - column);
    V part = LoadFirst(in + column, count);
    for (int64_t row = 1; row < depth; ++row) {
      part = Combine<kFold>(part, LoadFirst(in + row * columns + column, count));
    }
    HWY_ALIGN float lanes[kLanes];
    hn::Store(part.lanes, kTag, lanes);
    if (count == kLanes) {  // A constant count lets the compiler vectorise.
      for (int64_t i = 0; i < kLanes; ++i) Update<kFold>(totals[column + i], lanes[i]);
    } else {
      for (int64_t i = 0; i < count; ++i) Update<kFold>(totals[column + i], lanes[i]);
    }
  }
}

template <Fold kFold>
void FoldFloats(const void* source, Totals totals, int64_t rows, int64_t columns) {
  constexpr int64_t kDepth = 32;  // Rows to add up in f32, which loses precision.
  const int64_t depth = totals.varies && totals.row_stride == 0 ? kDepth : 1;
  for (int64_t row = 0; row < rows; row += depth) {
    const float* in = static_cast<const float*>(source) + row * columns;
    double* row_totals = static_cast<double*>(totals.data) + row * totals.row_stride;
    if (totals.varies) {
      FoldColumns<kFold>(in, row_totals, std::min(depth, rows - row), columns);
    } else {
      Update<kFold>(*row_totals, FoldRow<kFold>(in, columns));
    }
  }
}

}  // namespace

Formulas ListFormulas() { return Floats().formulas; }

FoldLoop ChooseFold(Fold fold) {
  if (fold == Fold::kProduct) return nullptr;
  if (fold == Fold::kSum) return FoldFloats<Fold::kSum>;
  return fold == Fold::kMax ? FoldFloats<Fold::kMax> : FoldFloats<Fold::kMin>;
}

void WidenMask(const uint8_t* in, float* out, int64_t count, bool boolean) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const hn::RebindToSigned<Tag> integers;
  for (int64_t i = 0; i < count; i += kLanes) {
    const V x = hn::ConvertTo(kTag, hn::PromoteTo(integers, hn::LoadN(bytes, in + i, count - i)));
    StoreFirst(boolean ? Min(x, 1) : x, out + i, count - i);
  }
}

void NarrowToBools(const float* in, uint8_t* out, int64_t count) {
  const hn::Rebind<uint8_t, Tag> bytes;
  const hn::RebindToSigned<Tag> integers;
  for (int64_t i = 0; i < count; i += kLanes) {
    const V truth = OneIf(LoadFirst(in + i, count - i) != 0);
    hn::StoreN(hn::DemoteTo(bytes, hn::ConvertTo(integers, truth.lanes)), bytes, out + i,
               count - i);
  }
}

}  // namespace oarlock::elementwise::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::elementwise {

HWY_EXPORT(ListFormulas);
HWY_EXPORT(ChooseFold);
HWY_EXPORT(WidenMask);
HWY_EXPORT(NarrowToBools);

Formulas VectorFormulas() { return HWY_DYNAMIC_DISPATCH(ListFormulas)(); }

FoldLoop VectorFold(Fold fold) { return HWY_DYNAMIC_DISPATCH(ChooseFold)(fold); }

void Convert(DType from, const void* in, DType to, void* out, int64_t count) {
  if (from == to) {
    if (in != out && count > 0) std::memcpy(out, in, count * SizeOf(to));
  } else if (to == DType::kF32 && (from == DType::kBool || from == DType::kU8)) {
    HWY_DYNAMIC_DISPATCH(WidenMask)(static_cast<const uint8_t*>(in), static_cast<float*>(out),
                                    count, from == DType::kBool);
  } else if (from == DType::kF32 && to == DType::kBool) {
    HWY_DYNAMIC_DISPATCH(NarrowToBools)(static_cast<const float*>(in), static_cast<uint8_t*>(out),
                                        count);
  } else {
    ConvertElements(from, in, to, out, count);
  }
}

}  // namespace oarlock::elementwise
#endif
