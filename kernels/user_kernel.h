#pragma once

#include "kernels/kernel.h"

namespace oarlock {

// The kernel that calls a user's implementation (ir/user_ops.h), and checks what that returns.
absl::StatusOr<Kernel> PrepareImplementation(KernelSetup& setup);

}  // namespace oarlock
