// The driver, on the CUDA runtime.
#include <cstring>

#include "kernels/cuda/fingerprint.h"
#include "kernels/cuda/library/compiler.h"

namespace oarlock::cuda {
namespace {

constexpr int kOldestArchitecture = 8;

std::string VersionText(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// Gives its compute capability, as in 90.
Error FindGpu(int& capability) {
  int version = 0;
  OARLOCK_TRY(cudaDriverGetVersion(&version));
  if (version == 0) return "no NVIDIA driver is installed";
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    return Fail("the NVIDIA driver supports CUDA " + VersionText(version) +
                ", but this build needs " + std::to_string(CUDART_VERSION / 1000) +
                ", which driver 580 and later have");
  }
  if (status == cudaErrorNoDevice) return "the NVIDIA driver sees no GPU";
  OARLOCK_TRY(Check(status, "cudaGetDeviceCount"));
  int device = 0;
  int major = 0;
  int minor = 0;
  OARLOCK_TRY(cudaGetDevice(&device));
  OARLOCK_TRY(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  OARLOCK_TRY(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  capability = 10 * major + minor;
  if (major >= kOldestArchitecture) return nullptr;
  return Fail("the GPU has compute capability " + std::to_string(major) + ", but Oarlock needs " +
              std::to_string(kOldestArchitecture) + " or more");
}

class Recording final : public Routine {
 public:
  Error Plan(cudaStream_t stream) {
    stream_ = stream;
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    OARLOCK_TRY(cudaStreamEndCapture(stream, graph.out()));
    OARLOCK_TRY(cudaGraphInstantiate(graph_.out(), graph, 0));
    return nullptr;
  }

  Error Run(void* const*, void*) override {
    OARLOCK_TRY(cudaGraphLaunch(graph_, stream_));
    return nullptr;
  }

  const bool declined = false;

 private:
  cudaStream_t stream_ = nullptr;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

class RuntimeDriver final : public Driver {
 public:
  Error Open(bool tf32) {
    int capability = 0;
    OARLOCK_TRY(FindGpu(capability));
    OARLOCK_TRY(compiler_.Open(capability));
    OARLOCK_TRY(cudaStreamCreateWithFlags(stream_.out(), cudaStreamNonBlocking));
    OARLOCK_TRY(cublasLtCreate(blas_.out()));
    OARLOCK_TRY(cudnnCreate(dnn_.out()));
    OARLOCK_TRY(cudnnSetStream(dnn_, stream_));
    libraries_ = {stream_, blas_, dnn_, tf32};
    return nullptr;
  }

  Error Allocate(size_t bytes, void*& memory, size_t& free_bytes) override {
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status != cudaErrorMemoryAllocation) return Check(status, "cudaMalloc");
    memory = nullptr;
    static_cast<void>(cudaGetLastError());  // Or the next launch would report it again.
    size_t total = 0;
    OARLOCK_TRY(cudaMemGetInfo(&free_bytes, &total));
    return nullptr;
  }

  Error Free(void* memory) override {
    OARLOCK_TRY(Wait());
    return Check(cudaFree(memory), "cudaFree");
  }

  Error Copy(void* target, const void* source, size_t bytes, Direction direction) override {
    const cudaMemcpyKind kind = direction == Direction::kToDevice ? cudaMemcpyHostToDevice
                                : direction == Direction::kToHost ? cudaMemcpyDeviceToHost
                                                                  : cudaMemcpyDeviceToDevice;
    return Check(cudaMemcpyAsync(target, source, bytes, kind, stream_), "cudaMemcpyAsync");
  }

  Error Wait() override { return Check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize"); }

  const char* Target() const override { return compiler_.target(); }
  Error Compile(const char* source, const Headers& headers, const char*& image,
                size_t& bytes) override {
    OARLOCK_TRY(compiler_.Compile(source, headers, image_));
    image = image_.data();
    bytes = image_.size();
    return nullptr;
  }
  Error Load(const char* image, Function*& function) override {
    return LoadFunction(stream_, image, function);
  }

  Error Plan(const GemmShape& shape, Routine*& routine) override {
    return PlanGemm(libraries_, shape, routine);
  }
  Error Plan(const ConvShape& shape, Routine*& routine) override {
    return PlanConv(libraries_, shape, routine);
  }
  Error Plan(const AttentionShape& shape, Routine*& routine) override {
    return PlanAttention(libraries_, shape, routine);
  }

  // Other threads, with sessions of their own, may go on allocating meanwhile.
  Error BeginRecording() override {
    OARLOCK_TRY(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    return nullptr;
  }
  Error EndRecording(Routine*& routine) override {
    return cuda::Plan<Recording>(routine, libraries_.stream);
  }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<cublasLtHandle_t, cublasLtDestroy> blas_;
  Owned<cudnnHandle_t, cudnnDestroy> dnn_;
  Libraries libraries_{};
  Compiler compiler_;
  std::string image_;
};

Error Open(const char* fingerprint, bool tf32, Driver*& driver) {
  if (std::strcmp(fingerprint, kFingerprint) != 0)
    return "liboarlock_cuda.so is from another version of Oarlock";
  auto opened = std::make_unique<RuntimeDriver>();
  OARLOCK_TRY(opened->Open(tf32));
  driver = opened.release();
  return nullptr;
}

}  // namespace
}  // namespace oarlock::cuda

const char* OarlockOpenCuda(const char* fingerprint, bool tf32, oarlock::cuda::Driver*& driver) {
  return oarlock::cuda::Open(fingerprint, tf32, driver);
}
