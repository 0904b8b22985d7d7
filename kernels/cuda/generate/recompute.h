// A GPU computes far faster than it moves memory. So a chain that reads a temporary computes it
// again, if that is cheap and what it is made of is still there. It then needs no store.
#pragma once

#include <span>

#include "kernels/elementwise/chain.h"

namespace oarlock::cuda {

// `earlier` are the chains that run just before this one.
elementwise::Chain Recomputing(const elementwise::Chain& chain,
                               std::span<const elementwise::Chain> earlier,
                               const KernelSetup& setup);

}  // namespace oarlock::cuda
