#include "kernels/backend.h"

#include "kernels/cuda/stream.h"

namespace oarlock {

extern constinit const Backend kCudaBackend = {
    .device = Device::kCuda,
    .name = "cuda",
    .pipeline = "run-cuda",
    .training_pipeline = "run-training-cuda",
    .open = [](bool tf32) -> absl::StatusOr<std::unique_ptr<Stream>> {
      return cuda::Stream::Open(tf32);
    },
    .open_dry = []() -> std::unique_ptr<Stream> { return cuda::Stream::Dry(); },
    .holds = cuda::Holds,
    .libraries = "cuBLASLt and cuDNN"};

}  // namespace oarlock
