// The frame of a generated kernel. Its elements are in rows and columns, and each reduction gives a
// number for each row. A row has a team of threads, which take its columns in turn. Where there are
// too few rows to fill the GPU, several blocks take a part of each, and the last to end goes on.
// Totals are combined in a fixed order, so a run is repeatable.
#pragma once

#include "kernels/cuda/device/formulas.cuh"

namespace oarlock::cuda {

template <typename Stored, int kCount, typename Index>
Lanes<Number, kCount> Load(const void* data, Index at) {
  const Lanes<Stored, kCount> x =
      *reinterpret_cast<const Lanes<Stored, kCount>*>(static_cast<const Stored*>(data) + at);
  return ConvertEach<Number>(x);
}

template <typename Stored, int kCount, typename Index, typename T, int kGiven>
void Store(void* data, Index at, const Lanes<T, kGiven>& x) {
  Lanes<Stored, kCount> out;
#pragma unroll
  for (int i = 0; i < kCount; ++i) out[i] = Convert<Stored>(x[i]);
  *reinterpret_cast<Lanes<Stored, kCount>*>(static_cast<Stored*>(data) + at) = out;
}

// What writing the value and reading it again would give.
template <typename Stored, typename T, int kCount>
Lanes<Number, kCount> AsStored(const Lanes<T, kCount>& x) {
  return ConvertEach<Number>(ConvertEach<Stored>(x));
}

// The type of sums and products. As on the CPU, floats are added up in f64.
template <Fold kFold>
auto TotalType() {
  if constexpr (kIsFloat<Number> && (kFold == Fold::kSum || kFold == Fold::kProduct)) {
    return 0.0;
  } else {
    return Number{};
  }
}

// A reduction of `kRows` neighbouring rows.
template <Fold kFoldOf, int kRowsOf>
struct Total {
  static constexpr Fold kFold = kFoldOf;
  static constexpr int kRows = kRowsOf;
  using T = decltype(TotalType<kFold>());

  Total() {
#pragma unroll
    for (int i = 0; i < kRows; ++i) rows[i] = Identity<T>(kFold);
  }

  // `kCount` neighbouring elements, which are in one row or else one in each.
  template <int kCount, int kGiven>
  void Add(const Lanes<Number, kGiven>& x) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) rows[i] = Combine<T>(kFold, rows[i], x[i]);
  }

  Lanes<T, kRows> Over(double divisor) const {
    if (divisor == 1 || (divisor == 0 && !kIsFloat<T>)) return rows;
    return Each([&](T total) { return total / T(divisor); }, rows);
  }

  Lanes<T, kRows> rows;
};

// With `kAlongRows`, neighbours in memory are in one row, and so a team's threads are neighbours.
template <typename Index, bool kAlongRows>
class Team {
 public:
  Team(const Tiling& tiling, uint32_t block) : tiling_(tiling), tile_(block) {
    const uint32_t slot_bits = kBlockBits - tiling.team_bits;
    const uint32_t thread = threadIdx.x;
    member_ = kAlongRows ? thread & (size() - 1) : thread >> slot_bits;
    slot_ = kAlongRows ? thread >> tiling.team_bits : thread & ((1 << slot_bits) - 1);
    part_ = tiling.parts > 1 ? TakeDigit(tile_, tiling.parts) : 0;
    // A thread past the last row takes no column, but stays for the barriers.
    const Index own = (Index(tile_) << slot_bits) + slot_;
    const bool active = own < Index(tiling.rows);
    row = active ? own : Index(tiling.rows - 1);
    first = part_ * size() + member_;
    step = tiling.parts * size();
    end = active ? tiling.columns : 0;
    leads = active && member_ == 0;
  }

  // Gives each member the total of the whole team.
  template <typename Total>
  void Share(Total& total) const {
    using T = typename Total::T;
    __shared__ T totals[kBlock];
    // The members of a team differ in these bits of their numbers.
    const uint32_t low = kAlongRows ? 1 : kBlock >> tiling_.team_bits;
    const uint32_t bits = (size() - 1) * low;
#pragma unroll
    for (int i = 0; i < Total::kRows; ++i) {
      T& own = total.rows[i];
#pragma unroll 1
      for (uint32_t bit = low; bit & bits & (kWarp - 1); bit *= 2)
        own = Combine(Total::kFold, own, __shfl_xor_sync(~0U, own, bit));
      const uint32_t warps = bits & -kWarp;
      if (warps == 0) continue;
      totals[threadIdx.x] = own;
      __syncthreads();
      const T* theirs = totals + (threadIdx.x & ~warps);
      const uint32_t apart = warps & -warps;
      own = theirs[0];
#pragma unroll 1
      for (uint32_t other = apart; other <= warps; other += apart)
        own = Combine(Total::kFold, own, theirs[other]);
      __syncthreads();  // The next total goes to the same memory.
    }
  }

  // Whether this block is the last of its rows to get here. It then has the totals of all parts.
  template <typename... Totals>
  bool IsLast(Totals&... totals) const {
    if (tiling_.parts == 1) return true;
    __shared__ bool last;
    [[maybe_unused]] int position = 0;
    (Publish(totals, position), ...);
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      last = atomicInc(tiling_.arrivals + tile_, tiling_.parts - 1) == tiling_.parts - 1;
      __threadfence();
    }
    __syncthreads();
    if (!last) return false;
    position = 0;
    (Collect(totals, position), ...);
    return true;
  }

  Index row;
  Index first;  // The columns of this thread.
  Index step;
  Index end;
  bool leads;  // True for one member.

 private:
  static constexpr uint32_t kWarp = 32;

  uint32_t size() const { return 1 << tiling_.team_bits; }

  // Each partial total has 8 bytes. Volatile, so that a read does not stop at this block's cache.
  template <typename T>
  volatile T& Partial(int position, uint32_t part) const {
    const uint32_t slot_bits = kBlockBits - tiling_.team_bits;
    const uint32_t tiles = (uint32_t(tiling_.rows - 1) >> slot_bits) + 1;
    const uint32_t at = (((position * tiles + tile_) * tiling_.parts + part) << slot_bits) + slot_;
    return *reinterpret_cast<volatile T*>(static_cast<uint64_t*>(tiling_.partials) + at);
  }

  template <typename Total>
  void Publish(const Total& total, int& position) const {
#pragma unroll
    for (int i = 0; i < Total::kRows; ++i, ++position) {
      if (member_ == 0) Partial<typename Total::T>(position, part_) = total.rows[i];
    }
  }

  template <typename Total>
  void Collect(Total& total, int& position) const {
    using T = typename Total::T;
    total = Total();
#pragma unroll 1
    for (uint32_t part = member_; part < tiling_.parts; part += size()) {
#pragma unroll
      for (int i = 0; i < Total::kRows; ++i)
        total.rows[i] = Combine<T>(Total::kFold, total.rows[i], Partial<T>(position + i, part));
    }
    position += Total::kRows;
    Share(total);
  }

  const Tiling& tiling_;
  uint32_t tile_;  // Which rows the block has.
  uint32_t part_;
  uint32_t slot_;  // Which of those rows the thread has.
  uint32_t member_;
};

}  // namespace oarlock::cuda
