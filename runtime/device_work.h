// What a step gives a device to do, found by running its kernels on a stream that only counts.
#pragma once

#include "kernels/backend.h"
#include "runtime/compile.h"

namespace oarlock {

// An op in a loop counts once, and one whose sizes depend on data not at all.
Work WorkOfStep(const Backend& backend, const Compiled& compiled);

}  // namespace oarlock
