#pragma once

#include "kernels/elementwise/chain.h"

namespace oarlock::elementwise {

// A kernel that runs each chain in turn, a tile at a time.
absl::StatusOr<Kernel> CompileForCpu(std::span<const Chain> chains, bool last, KernelSetup& setup);

// Fails the run unless `count`, of divisors that are 0, is 0.
Kernel RefusingZeros(const Place& count);

}  // namespace oarlock::elementwise
