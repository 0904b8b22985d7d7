// What nvcc compiles. tests/cuda/host has the same three functions for the host.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace oarlock::cuda {

cudaError_t LaunchMap(int number, const void* functor, int64_t count, cudaStream_t stream);
cudaError_t LaunchRows(int number, const void* functor, int64_t count, int64_t width,
                       cudaStream_t stream);

// With a null workspace it only sets `workspace_bytes`.
cudaError_t SortPairs(void* workspace, size_t& workspace_bytes, const uint32_t* keys,
                      const uint32_t* values, uint32_t* sorted_keys, uint32_t* sorted_values,
                      int count, int bits, cudaStream_t stream);

// The team for rows of a width.
inline constexpr int kWarp = 32;
inline constexpr int kRowBlock = 512;
constexpr int TeamSize(int64_t width) { return width <= 4 ? 1 : width <= 512 ? kWarp : kRowBlock; }

}  // namespace oarlock::cuda
