#pragma once

#include "kernels/kernel.h"

namespace oarlock {

// A kernel that runs the ops of the op's body, one after the other. It computes in wider floats and
// rounds once, at the end: in f64 for the reference, and otherwise in at least f32.
absl::StatusOr<Kernel> PrepareBody(KernelSetup& setup);

}  // namespace oarlock
