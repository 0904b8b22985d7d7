// A GPU made of host memory, for tests. It stands in for NVIDIA's runtime, and for the calls of
// cuBLASLt and cuDNN that compute. NVRTC is the real one, and its PTX runs in tests/cuda/ptx. It is
// strict where a GPU would be silently wrong:
//
//  - Work runs only when the stream is waited for, and the host cannot touch the memory otherwise.
//  - New memory is NaN.
//  - A call whose arrays are misaligned, overlap or leave their allocation ends the process.
//
// OARLOCK_HOST_CUDA is one of no-driver, old-driver, no-gpu, old-gpu, hopper (which gets machine
// code, and cannot run it), decline (the libraries take nothing), no-epilogues, bytes=N, fail=N
// (the Nth call fails) and count (prints how often each call was made).
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>

#include "tests/cuda/ptx/kernel.h"

namespace oarlock::host_cuda {

std::string_view Mode();

// Empty if none holds the address.
std::span<std::byte> AllocationAt(const void* address);

void Enqueue(std::function<void()> work);

// Counts the call, and tells whether it is the one to fail.
bool Fails(std::string_view call);
void Count(std::string_view what, size_t amount = 1);

inline void Demand(bool holds, std::string_view rule) {
  if (!holds) ptx::Stop(rule);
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
