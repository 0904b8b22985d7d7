// Recomputation of what a loop saves in each iteration for its gradient op.
#pragma once

#include "ir/rewrite/rewriter.h"

namespace oarlock::schedule {

// Has each loop save at most this share of its bytes, or else as few as it can.
void RecomputeInLoops(Rewriter& rewriter, double share);

// Describes the op anew, for the block. A fusion gets a region of its own.
OpSpec SpecOfRepeat(Block& block, const Op& op);
// A new temporary of the block, for a repeat of the value.
Variable& HomeOfRepeat(Rewriter& rewriter, Block& block, const Value& value);

}  // namespace oarlock::schedule
