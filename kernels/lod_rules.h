// The ops on plain tensors that do something else about LoD than hand it on. It stays on the host
// wherever the elements are, so one rule serves every kernel of such an op, and its body too.
#pragma once

#include "kernels/kernel.h"

namespace oarlock {

// Adds the op's rule, if it has one.
Kernel WithLodRule(const KernelSetup& setup, Kernel kernel);

}  // namespace oarlock
