// Which places of a kernel may be the same memory, under any plan that the op's schema allows.
#pragma once

#include "kernels/elementwise/chain.h"

namespace oarlock::cuda {

using elementwise::Place;

// Two operands may be one tensor, but that never matters, and so does not count.
bool MayOverlap(const Place& a, const Place& b, const KernelSetup& setup);
// For two that overlap: whether their elements coincide, from the first on.
bool StartAlike(const Place& a, const Place& b);
bool IsSame(const Place& a, const Place& b);

}  // namespace oarlock::cuda
