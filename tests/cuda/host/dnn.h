// What the stand-ins for cuDNN's calls share.
#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>

#include "tests/cuda/host/device.h"

#define CALL() \
  if (::oarlock::host_cuda::Fails(__func__)) return CUDNN_STATUS_EXECUTION_FAILED

namespace oarlock::host_cuda {

inline void Succeeds(cudnnStatus_t status) {
  Demand(status == CUDNN_STATUS_SUCCESS, "cuDNN accepts the descriptors");
}

// Demands that the handle has our stream, and that a result is overwritten and not blended.
void CheckCall(cudnnHandle_t handle, const void* alpha, const void* beta);

// A packed tensor, as its descriptor has it.
struct Image {
  Image(cudnnTensorDescriptor_t descriptor, const void* address);

  Array array() const { return {data, sizeof(float) * dims[0] * dims[1] * pixels}; }
  float* Plane(int64_t sample, int64_t channel) const {
    return data + (sample * dims[1] + channel) * pixels;
  }

  float* data;
  int rank = 0;
  std::array<int, CUDNN_DIM_MAX> dims{};
  int64_t pixels = 1;
};

}  // namespace oarlock::host_cuda
