// The jobs that draw random numbers, which are those of the CPU.
#pragma once

#include "kernels/formulas/random_bits.h"

namespace oarlock::cuda {

using elementwise::RandomWord;

inline uint64_t ValueOf(const Seed& seed) { return seed.stored ? *seed.stored : seed.value; }

inline void Do(const DrawMask& job, int64_t item) {
  const uint64_t seed = ValueOf(job.seed);
  Lanes<uint8_t> kept;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) kept[i] = RandomWord(seed, item * kLanes + i) >= job.threshold;
  StoreSome(kept, job.mask + item * kLanes, job.count - item * kLanes);
}

template <typename T>
void Do(const DrawUniform& job, int64_t item) {
  const uint64_t seed = ValueOf(job.seed);
  const uint64_t drawn = uint64_t{RandomWord(seed, item)} << 32 | RandomWord(~seed, item);
  Write<T>(job.out, item, double(drawn >> (64 - job.bits)) / double(1ULL << job.bits));
}

}  // namespace oarlock::cuda
