// Compiles and loads kernels, with NVRTC.
#pragma once

#include <string>
#include <vector>

#include "kernels/cuda/library/calls.h"

namespace oarlock::cuda {

class Compiler {
 public:
  // For a GPU of that compute capability, as in 90.
  Error Open(int capability);

  const char* target() const { return target_.c_str(); }
  // Machine code, or PTX for a GPU that is newer than NVRTC.
  Error Compile(const char* source, const Headers& headers, std::string& image) const;

 private:
  bool makes_machine_code_ = false;
  std::vector<std::string> options_;
  std::string target_;
};

Error LoadFunction(cudaStream_t stream, const char* image, Function*& function);

}  // namespace oarlock::cuda
