#include "kernels/cuda/library/compiler.h"

#include <algorithm>

namespace oarlock::cuda {
namespace {

nvrtcResult DestroyProgram(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

class LoadedFunction final : public Function {
 public:
  Error Load(cudaStream_t stream, const char* image) {
    stream_ = stream;
    OARLOCK_TRY(
        cudaLibraryLoadData(library_.out(), image, nullptr, nullptr, 0, nullptr, nullptr, 0));
    OARLOCK_TRY(cudaLibraryGetKernel(&kernel_, library_, kEntryName));
    return nullptr;
  }

  Error Launch(const void* parameter, uint32_t blocks) override {
    void* parameters[] = {const_cast<void*>(parameter)};
    OARLOCK_TRY(cudaLaunchKernel(kernel_, dim3(blocks), dim3(kBlock), parameters, 0, stream_));
    return nullptr;
  }

 private:
  cudaStream_t stream_ = nullptr;
  Owned<cudaLibrary_t, cudaLibraryUnload> library_;
  cudaKernel_t kernel_ = nullptr;
};

}  // namespace

Error Compiler::Open(int capability) {
  int count = 0;
  OARLOCK_TRY(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  OARLOCK_TRY(nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int each) { return each > capability; });
  if (known.empty()) return "NVRTC no longer compiles for this GPU";
  const int nearest = std::ranges::max(known);
  makes_machine_code_ = nearest == capability;
  options_ = {(makes_machine_code_ ? "-arch=sm_" : "-arch=compute_") + std::to_string(nearest),
              "-std=c++20", "-default-device",
              // Each step rounds, as it does on the host.
              "-fmad=false"};
  int major = 0;
  int minor = 0;
  OARLOCK_TRY(nvrtcVersion(&major, &minor));
  target_ = "NVRTC " + std::to_string(major) + "." + std::to_string(minor);
  for (const std::string& option : options_) target_ += " " + option;
  return nullptr;
}

Error Compiler::Compile(const char* source, const Headers& headers, std::string& image) const {
  Owned<nvrtcProgram, DestroyProgram> program;
  OARLOCK_TRY(nvrtcCreateProgram(program.out(), source, "kernel.cu", headers.count, headers.texts,
                                 headers.names));
  std::vector<const char*> options(options_.size());
  std::ranges::transform(options_, options.begin(), &std::string::c_str);
  const nvrtcResult status =
      nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  size_t bytes = 0;
  if (status != NVRTC_SUCCESS) {
    OARLOCK_TRY(nvrtcGetProgramLogSize(program, &bytes));
    std::string log(bytes, 0);
    OARLOCK_TRY(nvrtcGetProgramLog(program, log.data()));
    return Fail(std::string("NVRTC failed with ") + Cause(status) + ":\n" + log);
  }
  if (makes_machine_code_) {
    OARLOCK_TRY(nvrtcGetCUBINSize(program, &bytes));
    image.resize(bytes);
    OARLOCK_TRY(nvrtcGetCUBIN(program, image.data()));
  } else {
    OARLOCK_TRY(nvrtcGetPTXSize(program, &bytes));
    image.resize(bytes);
    OARLOCK_TRY(nvrtcGetPTX(program, image.data()));
    image.pop_back();  // Its null, which would keep ptxas from reading the cached file.
  }
  return nullptr;
}

Error LoadFunction(cudaStream_t stream, const char* image, Function*& function) {
  auto loaded = std::make_unique<LoadedFunction>();
  OARLOCK_TRY(loaded->Load(stream, image));
  function = loaded.release();
  return nullptr;
}

}  // namespace oarlock::cuda
