// What ops on tensors do about LoD, which stays on the host wherever the elements are.
#pragma once

#include "kernels/kernel.h"

namespace oarlock {

// Each adds that to the kernel of concat, and of fill_constant_batch_size_like.
Kernel JoiningLod(const KernelSetup& setup, Kernel join);
Kernel RefusingSequenceBatch(const KernelSetup& setup, Kernel fill);

}  // namespace oarlock
