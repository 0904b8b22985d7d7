// The runtime's calls that load and launch kernels.
#include <cuda_runtime_api.h>

#include <memory>

#include "tests/cuda/host/device.h"
#include "tests/cuda/ptx/machine.h"

namespace {

namespace host = oarlock::host_cuda;
namespace ptx = oarlock::ptx;

struct Library {
  std::string text;
  std::shared_ptr<const ptx::Kernel> kernel;
};

}  // namespace

#define CALL() \
  if (host::Fails(__func__)) return cudaErrorUnknown

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption*, void**,
                                unsigned, cudaLibraryOption*, void**, unsigned) {
  CALL();
  const std::string_view text = static_cast<const char*>(code);
  if (text.starts_with("\177ELF")) return cudaErrorNoKernelImageForDevice;
  *library = reinterpret_cast<cudaLibrary_t>(new Library{std::string(text)});
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  CALL();
  Library& loaded = *reinterpret_cast<Library*>(library);
  loaded.kernel = std::make_shared<ptx::Kernel>(ptx::Parse(loaded.text, name));
  *kernel = reinterpret_cast<cudaKernel_t>(library);
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  delete reinterpret_cast<Library*>(library);
  CALL();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t,
                             cudaStream_t stream) {
  CALL();
  host::Demand(stream, "all work is on our stream");
  const std::weak_ptr<const ptx::Kernel> kernel = static_cast<const Library*>(func)->kernel;
  const auto* bytes = static_cast<const std::byte*>(args[0]);
  host::Enqueue([=, parameter = std::vector(bytes, bytes + kernel.lock()->parameter_bytes)] {
    host::Demand(!kernel.expired(), "a kernel is loaded while it runs");
    ptx::Run(*kernel.lock(), parameter, gridDim.x, static_cast<int>(blockDim.x),
             host::AllocationAt);
  });
  return cudaSuccess;
}
