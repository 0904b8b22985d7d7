// Runs a kernel, a warp at a time, with blocks and warps in a new order at each launch. It ends the
// process, and says why, at
//
//  - an access outside its allocation, or outside shared, local or parameter memory;
//  - an access that is not aligned to its size;
//  - a race (races.h), or a read of shared memory that nothing has written;
//  - a barrier or a shuffle that some threads never reach.
#pragma once

#include <span>

#include "tests/cuda/ptx/kernel.h"

namespace oarlock::ptx {

// The allocation of global memory that holds an address; empty if none does.
using FindAllocation = std::span<std::byte> (*)(const void* address);

void Run(const Kernel& kernel, std::span<const std::byte> parameter, uint32_t blocks, int threads,
         FindAllocation find);

}  // namespace oarlock::ptx
