#pragma once

#include "kernels/elementwise/chain.h"

namespace oarlock::cuda {

// Chains compute in f32 or i64 here, on the element types that Elements::Holds.
absl::StatusOr<Kernel> Compile(const elementwise::Chain& chain, KernelSetup& setup);

}  // namespace oarlock::cuda
