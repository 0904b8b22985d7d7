#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/library/launchers.h"

namespace oarlock::cuda {

cudaError_t SortPairs(void* workspace, size_t& workspace_bytes, const uint32_t* keys,
                      const uint32_t* values, uint32_t* sorted_keys, uint32_t* sorted_values,
                      int count, int bits, cudaStream_t stream) {
  return cub::DeviceRadixSort::SortPairs(workspace, workspace_bytes, keys, sorted_keys, values,
                                         sorted_values, count, 0, bits, stream);
}

}  // namespace oarlock::cuda
