// Edits that cross the edge of a loop or a branch. They raise, perhaps after part of the work, so a
// caller either is in a transaction or has made sure that they apply. An op with a region is
// rebuilt when its arguments change: find it again as the owner of that region.
#pragma once

#include <span>

#include "ir/rewrite/rewriter.h"

namespace oarlock {

// Whether `inner` is `outer`, or lies within it.
bool Encloses(const Block& outer, const Block& inner);

// Moves the ops that `value` depends on ahead of `reader`, which is in the same block.
void MoveAhead(Rewriter& rewriter, const Value& value, Op& reader);
// The value as the ops of `block` can read it. Each region on the way captures it.
Value& Reach(Rewriter& rewriter, Value& value, Block& block);
// Rewriter::Substitute for values of any two blocks, also in the regions that capture the old one.
void SubstituteAcross(Rewriter& rewriter, Value& old_value, Value& new_value);
// Of this region and of those around it.
void DropUnusedCaptures(Rewriter& rewriter, Block& region);

// To another block, before `before` or at its end. Returns what stands for it there.
Op& MoveAcross(Rewriter& rewriter, Op& op, Block& block, Op* before);

// A `while` or a `conditional_block` whose region hands its carried values on unchanged.
Block& AddRegion(Rewriter& rewriter, Op& before, bool loop, Value& condition,
                 std::span<Value* const> carried);
// Puts so many copies of its region in the place of a loop or a branch.
void InlineRegion(Rewriter& rewriter, Op& op, int64_t times);

}  // namespace oarlock
