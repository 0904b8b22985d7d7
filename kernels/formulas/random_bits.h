#pragma once

#ifndef __CUDACC_RTC__
#include <cstdint>
#endif

namespace oarlock::elementwise {

// Word `index` of the sequence that SplitMix64 gives from `seed`, in halves of 32 bits. Any word
// can be drawn by itself, so all devices draw the same numbers, in any order.
inline uint32_t RandomWord(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index / 2 + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return static_cast<uint32_t>((bits ^ (bits >> 31)) >> (index % 2 ? 0 : 32));
}

}  // namespace oarlock::elementwise
