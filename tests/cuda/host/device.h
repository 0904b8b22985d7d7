// A GPU made of host memory, for tests. It stands in for NVIDIA's runtime and for the calls of
// cuBLASLt and cuDNN that compute; descriptors stay with the real libraries. It is strict where a
// GPU would be silently wrong:
//
//  - Work runs only when the stream is waited for, and the host cannot touch the memory otherwise.
//  - Items run in a new order at each launch, and new memory is NaN.
//  - A call whose arrays are misaligned, overlap or leave their allocation ends the process.
//
// OARLOCK_HOST_CUDA is one of no-driver, old-driver, no-gpu, old-gpu, bytes=N, fail=N (the Nth call
// fails) and count (prints how often each call was made).
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <string_view>

namespace oarlock::host_cuda {

void Enqueue(std::function<void()> work);

// Counts the call, and tells whether it is the one to fail.
bool Fails(std::string_view call);
void Count(std::string_view what, size_t amount = 1);

[[noreturn]] void Violation(std::string_view rule);
inline void Demand(bool holds, std::string_view rule) {
  if (!holds) Violation(rule);
}

struct Array {
  const void* data;
  size_t bytes;
  size_t alignment = 16;
};
// No array that is written may overlap any other. Empty ones are left out.
void CheckArrays(std::initializer_list<Array> read, std::initializer_list<Array> written);
// A library may leave anything in its workspace.
void Scribble(void* workspace, size_t bytes);

}  // namespace oarlock::host_cuda
