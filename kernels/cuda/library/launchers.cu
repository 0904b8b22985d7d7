#include <algorithm>
#include <cub/block/block_reduce.cuh>
#include <cub/util_ptx.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "kernels/cuda/functors/all.h"
#include "kernels/cuda/library/launchers.h"

namespace oarlock::cuda {
namespace {

constexpr int kBlock = 256;
constexpr int64_t kMaxBlocks = 1 << 20;  // Past that, threads take several items.
// Threads for which a multiprocessor must have room. Left to choose, ptxas spills registers to fit
// more.
constexpr int kResident = 512;

unsigned BlocksFor(int64_t count, int per_block) {
  return static_cast<unsigned>(std::min(DivideUp(count, per_block), kMaxBlocks));
}

// __grid_constant__ lets a functor index its own arrays where they lie, with no copy per thread.
template <typename Functor>
__global__ void __launch_bounds__(kBlock, kResident / kBlock)
    MapKernel(const __grid_constant__ Functor functor, int64_t count) {
  const int64_t step = int64_t{gridDim.x} * kBlock;
  for (int64_t i = int64_t{blockIdx.x} * kBlock + threadIdx.x; i < count; i += step) functor(i);
}

// A warp, in a block of kBlock threads, or a whole block.
template <int kSize>
struct Team {
  template <typename T, typename Combine, typename Term>
  __device__ T Reduce(int64_t count, T total, const Combine& combine, const Term& term) const {
#pragma unroll 2  // With 4, the gradient of softmax spills registers.
    for (int64_t i = member; i < count; i += kSize) total = combine(total, term(i));
    if constexpr (kSize == kWarp) {
      __shared__ typename cub::WarpReduce<T>::TempStorage storage[kBlock / kWarp];
      total = cub::WarpReduce<T>(storage[threadIdx.x / kWarp]).Reduce(total, combine);
      __syncwarp();
      return cub::ShuffleIndex<kWarp>(total, 0, 0xffffffff);
    } else {
      __shared__ typename cub::BlockReduce<T, kSize>::TempStorage storage;
      __shared__ T result;
      total = cub::BlockReduce<T, kSize>(storage).Reduce(total, combine);
      if (member == 0) result = total;
      __syncthreads();
      total = result;
      __syncthreads();  // The next call uses the same shared memory.
      return total;
    }
  }

  template <typename Body>
  __device__ void ForEach(int64_t count, const Body& body) const {
    for (int64_t i = member; i < count; i += kSize) body(i);
  }

  __device__ bool leads() const { return member == 0; }

  const int member;
};

template <int kSize>
constexpr int kThreads = kSize > kBlock ? kSize : kBlock;

// All members of a team have the same rows, so none is missing from its barriers.
template <int kSize, typename Functor>
__global__ void __launch_bounds__(kThreads<kSize>, kResident / kThreads<kSize>)
    RowKernel(const __grid_constant__ Functor functor, int64_t count) {
  constexpr int kTeams = kThreads<kSize> / kSize;
  const int64_t step = int64_t{gridDim.x} * kTeams;
  for (int64_t row = int64_t{blockIdx.x} * kTeams + threadIdx.x / kSize; row < count; row += step) {
    if constexpr (kSize == 1) {
      functor(row, Solo());
    } else {
      functor(row, Team<kSize>{static_cast<int>(threadIdx.x % kSize)});
    }
  }
}

template <int kSize, typename Functor>
void LaunchTeams(const Functor& functor, int64_t count, cudaStream_t stream) {
  constexpr int kCount = kThreads<kSize>;
  RowKernel<kSize><<<BlocksFor(count, kCount / kSize), kCount, 0, stream>>>(functor, count);
}

}  // namespace

cudaError_t LaunchMap(int number, const void* functor, int64_t count, cudaStream_t stream) {
  MapFunctors::With(number, functor, [&](const auto& map) {
    MapKernel<<<BlocksFor(count, kBlock), kBlock, 0, stream>>>(map, count);
  });
  return cudaGetLastError();
}

cudaError_t LaunchRows(int number, const void* functor, int64_t count, int64_t width,
                       cudaStream_t stream) {
  RowFunctors::With(number, functor, [&](const auto& rows) {
    if (TeamSize(width) == 1) return LaunchTeams<1>(rows, count, stream);
    if (TeamSize(width) == kWarp) return LaunchTeams<kWarp>(rows, count, stream);
    LaunchTeams<kRowBlock>(rows, count, stream);
  });
  return cudaGetLastError();
}

}  // namespace oarlock::cuda
