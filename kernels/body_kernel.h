#pragma once

#include "ir/body.h"
#include "kernels/kernel.h"

namespace oarlock {

// The op type under which a device registers a kernel that it generates from any op's body.
inline constexpr std::string_view kAnyBody = "*";

// The op's body in wider floats, so that it rounds once, at the end: in f64 for the reference, and
// otherwise in at least f32. Its results fit those of the op.
absl::StatusOr<Expansion> ExpandForKernel(const KernelSetup& setup);

// A kernel that prepares and runs the ops of that body one after the other, on each run. So it
// also serves where sizes depend on data.
absl::StatusOr<Kernel> PrepareBody(const KernelSetup& setup);

}  // namespace oarlock
