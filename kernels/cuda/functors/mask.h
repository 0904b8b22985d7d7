#pragma once

#include "kernels/cuda/functors/base.h"

namespace oarlock::cuda {

// Number `index`, from 1, of the sequence SplitMix64 gives from `seed`.
OARLOCK_HD uint64_t RandomBits(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + index * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Dropout's mask. The CPU runs this too, so both devices drop the same elements. An item is a quad.
struct DrawMask {
  OARLOCK_HD void operator()(int64_t item) const {
    Quad<uint8_t> kept;
    OARLOCK_UNROLL
    for (int i = 0; i < kLanes; i += 2) {
      const uint64_t bits = RandomBits(seed.get(), 2 * item + i / 2 + 1);
      kept[i] = bits >> 32 >= threshold;
      kept[i + 1] = static_cast<uint32_t>(bits) >= threshold;
    }
    Store(kept, mask + item * kLanes, 1, LanesAt(item * kLanes, count));
  }

  uint8_t* mask;
  int64_t count;
  uint64_t threshold;  // The probability of dropping, times 2^32.
  Seed seed;
};

}  // namespace oarlock::cuda
