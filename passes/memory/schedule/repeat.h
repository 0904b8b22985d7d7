// What a second run of an op is made of.
#pragma once

#include "ir/rewrite/rewriter.h"

namespace oarlock::schedule {

// Describes the op anew, for the block. A fusion gets a region of its own.
OpSpec SpecOfRepeat(Block& block, const Op& op);
// A new temporary of the block, for a repeat of the value.
Variable& HomeOfRepeat(Rewriter& rewriter, Block& block, const Value& value);

}  // namespace oarlock::schedule
