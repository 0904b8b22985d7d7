// Checks the status of NVIDIA's calls, and owns what they create.
#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "kernels/cuda/driver.h"

namespace oarlock::cuda {

inline Error Fail(std::string message) {
  thread_local std::string last;
  last = std::move(message);
  return last.c_str();
}

inline Error Cause(cudaError_t status) {
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
inline Error Cause(cublasStatus_t status) {
  return status == CUBLAS_STATUS_SUCCESS ? nullptr : cublasLtGetStatusString(status);
}
inline Error Cause(cudnnStatus_t status) {
  return status == CUDNN_STATUS_SUCCESS ? nullptr : cudnnGetErrorString(status);
}
inline Error Cause(nvrtcResult status) {
  return status == NVRTC_SUCCESS ? nullptr : nvrtcGetErrorString(status);
}

template <typename Status>
Error Check(Status status, std::string_view call) {
  const Error cause = Cause(status);
  return cause ? Fail(std::string(call.substr(0, call.find('('))) + " failed: " + cause) : nullptr;
}
inline Error Check(Error error, std::string_view) { return error; }

// Returns the error of one of NVIDIA's calls, or of our own.
#define OARLOCK_TRY(...)                                                      \
  do {                                                                        \
    if (const Error error_ = Check(__VA_ARGS__, #__VA_ARGS__)) return error_; \
  } while (false)

template <typename Handle, auto kDestroy>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  ~Owned() {
    // Nobody is left to return it to.
    if (const Error cause = handle_ ? Cause(kDestroy(handle_)) : nullptr)
      std::fprintf(stderr, "oarlock: warning: CUDA could not release a handle: %s\n", cause);
  }

  operator Handle() const { return handle_; }  // NOLINT(google-explicit-constructor)
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

// Makes a routine, and hands it over if its `Plan` succeeds and the library has not `declined`.
template <typename Planned, typename... Arguments>
Error Plan(Routine*& routine, const Arguments&... arguments) {
  auto planned = std::make_unique<Planned>();
  OARLOCK_TRY(planned->Plan(arguments...));
  if (!planned->declined) routine = planned.release();
  return nullptr;
}

struct Libraries {
  cudaStream_t stream;
  cublasLtHandle_t blas;
  cudnnHandle_t dnn;
  bool tf32;
};

Error PlanGemm(const Libraries& libraries, const GemmShape& shape, Routine*& routine);
Error PlanConv(const Libraries& libraries, const ConvShape& shape, Routine*& routine);
Error PlanAttention(const Libraries& libraries, const AttentionShape& shape, Routine*& routine);

}  // namespace oarlock::cuda
