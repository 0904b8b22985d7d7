// Recomputation of what a loop saves in each iteration for its gradient op.
#pragma once

#include "ir/rewrite/rewriter.h"

namespace oarlock::schedule {

// Has each loop save at most this share of its bytes, or else as few as it can.
void RecomputeInLoops(Rewriter& rewriter, double share);

}  // namespace oarlock::schedule
