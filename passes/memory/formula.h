#pragma once

#include "ir/dims/upper_bound.h"
#include "passes/memory/plan.h"

namespace oarlock {

// The most bytes that a plan with open sizes has in use at one step: its arena, and the values in
// the pool whose sizes follow from those of the inputs. Their kernels' workspace is not known.
UpperBound PeakBytes(const Plan& plan);

}  // namespace oarlock
