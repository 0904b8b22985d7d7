#pragma once

#include "kernels/elementwise/chain.h"

namespace oarlock::elementwise {

// A kernel that runs the chain a tile at a time.
absl::StatusOr<Kernel> CompileForCpu(const Chain& chain, KernelSetup& setup);

}  // namespace oarlock::elementwise
