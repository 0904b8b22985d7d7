// What all device code starts from. NVRTC has no standard library.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

#include "kernels/cuda/device/elements.cuh"

namespace oarlock::cuda {

// The one parameter of every kernel.
template <typename Job, int kCapacity>
struct Jobs {
  // The job of this block. `block` becomes its number within that.
  const Job& Find(uint32_t& block) const {
    int low = 0;
    for (int high = kCapacity - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (block < ends[middle]) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    if (low > 0) block -= ends[low - 1];
    return jobs[low];
  }

  uint32_t ends[kCapacity];  // The first block after each job.
  alignas(8) Job jobs[kCapacity];
};

// Takes the last digit, in base `length`, off `index`.
inline uint32_t TakeDigit(uint32_t& index, uint32_t length) {
  const uint32_t whole = index;
  index = whole / length;
  return whole - index * length;
}

// A GPU divides 32 bits far faster than 64.
inline int64_t TakeDigit(int64_t& index, int64_t length) {
  const int64_t whole = index;
  index = ((whole | length) >> 32) == 0 ? uint32_t(whole) / uint32_t(length) : whole / length;
  return whole - index * length;
}

// One element, or four that one instruction moves. One stands for as many as are needed.
template <typename T, int kCount = kLanes>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Lanes {
  T& operator[](int lane) { return at[kCount == 1 ? 0 : lane]; }
  const T& operator[](int lane) const { return at[kCount == 1 ? 0 : lane]; }

  T at[kCount];
};

template <typename Function, typename... T, int... kCounts>
auto Each(Function function, const Lanes<T, kCounts>&... x) {
  constexpr int kCount = ((kCounts > 1) || ...) ? kLanes : 1;
  Lanes<decltype(function(x[0]...)), kCount> out;
#pragma unroll
  for (int i = 0; i < kCount; ++i) out[i] = function(x[i]...);
  return out;
}

template <typename To, typename From, int kCount>
Lanes<To, kCount> ConvertEach(const Lanes<From, kCount>& x) {
  return Each([](From element) { return Convert<To>(element); }, x);
}

// These two move the first `left` elements, but at most four, at any address.
template <typename T>
Lanes<T> LoadSome(const T* data, int64_t left) {
  if (left >= kLanes && uint64_t(data) % alignof(Lanes<T>) == 0)
    return *reinterpret_cast<const Lanes<T>*>(data);
  Lanes<T> x;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) x[i] = i < left ? data[i] : T{};
  return x;
}

template <typename T>
void StoreSome(const Lanes<T>& x, T* data, int64_t left) {
  if (left >= kLanes && uint64_t(data) % alignof(Lanes<T>) == 0) {
    *reinterpret_cast<Lanes<T>*>(data) = x;
    return;
  }
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    if (i < left) data[i] = x[i];
  }
}

// Element `at` of an array of T, as the type that it is computed in.
template <typename T>
Wide<T> Read(const void* data, int64_t at) {
  return Widen(static_cast<const T*>(data)[at]);
}

template <typename T, typename From>
void Write(void* data, int64_t at, From x) {
  static_cast<T*>(data)[at] = Convert<T>(x);
}

}  // namespace oarlock::cuda
