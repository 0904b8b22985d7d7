#pragma once

#include <span>

#include "kernels/elementwise/chain.h"

namespace oarlock::cuda {

// Runs chains one after the other, in as few launches as it can. If they are the `last` stages of
// their kernel, what they write to its workspace need not get there.
absl::StatusOr<Kernel> Compile(std::span<const elementwise::Chain> chains, bool last,
                               KernelSetup& setup);

}  // namespace oarlock::cuda
