// The device's work is written as functors of plain data, which compile for the host too.
//
// A map functor has `operator()(int64_t item)`. Items run in any order, all at once, so none may
// read what another writes. A row functor has `operator()(int64_t row, const Team& team)`: see
// rows.h. Neighbouring items should touch neighbouring memory. Indices have 64 bits.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define OARLOCK_HD __host__ __device__ __forceinline__
#define OARLOCK_HD_OUTLINED __host__ __device__ __noinline__
#define OARLOCK_UNROLL _Pragma("unroll")
#else
#define OARLOCK_HD inline
#define OARLOCK_HD_OUTLINED
#define OARLOCK_UNROLL
#endif

namespace oarlock::cuda {

OARLOCK_HD int64_t Least(int64_t a, int64_t b) { return a < b ? a : b; }
OARLOCK_HD int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Takes the last digit, in base `length`, off `index`. A GPU divides 32 bits far faster than 64.
OARLOCK_HD int64_t TakeDigit(int64_t& index, int64_t length) {
  const int64_t whole = index;
  index = ((whole | length) >> 32) == 0
              ? int64_t{static_cast<uint32_t>(whole) / static_cast<uint32_t>(length)}
              : whole / length;
  return whole - index * length;
}

// Four elements, which one instruction moves if they lie in a row and are aligned.
inline constexpr int kLanes = 4;
template <typename T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
  OARLOCK_HD T& operator[](int lane) { return lanes[lane]; }
  OARLOCK_HD const T& operator[](int lane) const { return lanes[lane]; }

  T lanes[kLanes];
};

// How many lanes of the quad that starts at `first` lie within `length`.
OARLOCK_HD int LanesAt(int64_t first, int64_t length) {
  return static_cast<int>(Least(kLanes, length - first));
}

template <typename T>
OARLOCK_HD Quad<T> Splat(T x) {
  return {{x, x, x, x}};
}

template <typename T>
OARLOCK_HD bool IsWholeQuad(const T* data, int64_t stride, int count) {
  return stride == 1 && count == kLanes &&
         reinterpret_cast<uintptr_t>(data) % alignof(Quad<T>) == 0;
}

template <typename T>
OARLOCK_HD Quad<T> Load(const T* data, int64_t stride, int count) {
  if (stride == 0) return Splat(*data);
  if (IsWholeQuad(data, stride, count)) return *reinterpret_cast<const Quad<T>*>(data);
  Quad<T> quad;
  OARLOCK_UNROLL
  for (int i = 0; i < kLanes; ++i) quad[i] = i < count ? data[i * stride] : T{0};
  return quad;
}

template <typename T>
OARLOCK_HD void Store(const Quad<T>& quad, T* data, int64_t stride, int count) {
  if (IsWholeQuad(data, stride, count)) {
    *reinterpret_cast<Quad<T>*>(data) = quad;
    return;
  }
  OARLOCK_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if (i < count) data[i * stride] = quad[i];
  }
}

// Where a functor reports an index that is out of range. The host looks when it next waits.
struct Fault {
  struct Record {
    unsigned long long source;  // NOLINT(google-runtime-int): the type of atomicCAS.
    int64_t index;
    int64_t length;
  };

  OARLOCK_HD void Raise(int64_t index, int64_t length) const {
#ifdef __CUDA_ARCH__
    if (atomicCAS(&record->source, 0, source) != 0) return;
#else
    if (record->source != 0) return;
    record->source = source;
#endif
    record->index = index;
    record->length = length;
  }

  Record* record;
  uint64_t source;  // Names the op; never 0.
};

// A recorded launch cannot be given new arguments, so it finds its seed in memory.
struct Seed {
  OARLOCK_HD uint64_t get() const { return stored ? *stored : value; }

  uint64_t value;
  const uint64_t* stored;
};

}  // namespace oarlock::cuda
