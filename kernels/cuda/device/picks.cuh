// The jobs that pick rows by indices, and check those.
#pragma once

#include "kernels/cuda/device/copies.cuh"

namespace oarlock::cuda {

// The first report stays.
inline void Raise(const Fault& fault, int64_t index, int64_t length) {
  if (atomicCAS(&fault.record->source, 0, fault.source) != 0) return;
  fault.record->index = index;
  fault.record->length = length;
}

inline void Do(const RefuseZeros& job, int64_t) {
  if (*job.count != 0) Raise(job.fault, 0, Fault::kZeroDivisor);
}

template <typename T>
void Do(const Locate& job, int64_t pick) {
  int64_t row = 0;
#pragma unroll 1
  for (int axis = 0; axis < job.depth; ++axis) {
    const int64_t index = Read<T>(job.indices, pick * job.depth + axis);
    const int64_t length = job.lengths[axis];
    const int64_t position = job.from_end && index < 0 ? index + length : index;
    const bool skipped = job.padded && index == job.padding;
    if (skipped || position < 0 || position >= length) {
      if (!skipped) Raise(job.fault, index, length);
      row = job.rows;
      break;
    }
    row = row * length + position;
  }
  if (job.picked) job.picked[pick] = row;
}

inline void Do(const Gather& job, int64_t item) {
  int64_t outer = item;
  const int64_t within = TakeDigit(outer, job.units);
  const int64_t row = job.picked[TakeDigit(outer, job.count)];
  WithUnit(job.unit, [&]<typename Unit>(Unit picked) {
    const auto* table = static_cast<const Unit*>(job.table);
    if (row < job.rows) picked = table[(outer * job.rows + row) * job.units + within];
    static_cast<Unit*>(job.picks)[item] = picked;
  });
}

// Four elements of each block, for one index of the outer axis.
template <typename T>
struct PickedLanes {
  using Total = Lanes<Wide<T>>;
  static constexpr int kChunk = SortedPicks::kChunk;

  int64_t RowAt(int64_t sorted) const { return all.picked[all.order[sorted]]; }
  bool HasOneRow(int64_t chunk) const {
    return chunk < all.count / kChunk &&
           RowAt(chunk * kChunk) == RowAt(chunk * kChunk + kChunk - 1);
  }
  Wide<T>* Chunk(int64_t chunk) const {
    return static_cast<Wide<T>*>(all.chunks) + (outer * (all.count / kChunk) + chunk) * all.block +
           first;
  }
  Total Pick(int64_t sorted) const {
    const int64_t at = (outer * all.count + all.order[sorted]) * all.block + first;
    return ConvertEach<Wide<T>>(LoadSome(static_cast<const T*>(all.picks) + at, left()));
  }
  Total Folded(const Total& total, const Total& x) const {
    return Each([&](Wide<T> a, Wide<T> b) { return Combine(all.fold, a, b); }, total, x);
  }
  int64_t left() const { return all.block - first; }

  const SortedPicks& all;
  int64_t first;
  int64_t outer;
};

template <typename T>
void Do(const FoldChunks& job, int64_t item) {
  constexpr int kChunk = SortedPicks::kChunk;
  const int64_t first = TakeDigit(item, DivideUp(job.sorted.block, kLanes)) * kLanes;
  const int64_t chunk = TakeDigit(item, job.sorted.count / kChunk);
  const PickedLanes<T> picks{job.sorted, first, item};
  if (!picks.HasOneRow(chunk)) return;
  auto total = picks.Pick(chunk * kChunk);
#pragma unroll 1
  for (int i = 1; i < kChunk; ++i) total = picks.Folded(total, picks.Pick(chunk * kChunk + i));
  StoreSome(total, picks.Chunk(chunk), picks.left());
}

template <typename T>
void Do(const FoldPicks& job, int64_t item) {
  constexpr int kChunk = SortedPicks::kChunk;
  const int64_t first = TakeDigit(item, DivideUp(job.sorted.block, kLanes)) * kLanes;
  const int64_t row = TakeDigit(item, job.rows);
  const PickedLanes<T> picks{job.sorted, first, item};
  // The first pick of that row or a later one.
  const auto search = [&](int64_t wanted) {
    int64_t low = 0;
    for (int64_t high = job.sorted.count; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (picks.RowAt(middle) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  const int64_t at = (item * job.rows + row) * job.sorted.block + first;
  Lanes<Wide<T>> total = {};
  if (job.start)
    total = ConvertEach<Wide<T>>(LoadSome(static_cast<const T*>(job.start) + at, picks.left()));
  if (job.replaces) {
    const int64_t last = search(row + 1) - 1;
    if (last >= 0 && picks.RowAt(last) == row) total = picks.Pick(last);
  } else {
    for (int64_t next = search(row); next < job.sorted.count && picks.RowAt(next) == row;) {
      const bool whole = next % kChunk == 0 && picks.HasOneRow(next / kChunk);
      total = picks.Folded(
          total, whole ? LoadSome(picks.Chunk(next / kChunk), picks.left()) : picks.Pick(next));
      next += whole ? kChunk : 1;
    }
  }
  StoreSome(ConvertEach<T>(total), static_cast<T*>(job.table) + at, picks.left());
}

}  // namespace oarlock::cuda
