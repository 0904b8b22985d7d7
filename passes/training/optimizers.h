// What the passes that change a program's training share.
#pragma once

#include <span>

#include "passes/pass.h"
#include "passes/training/parts.h"

namespace oarlock {

// Gives each added parameter the clipping, decay and optimizer that one of the others has, with new
// state. If those are only outputs, so is its gradient. Raises.
void UpdateLikeTheOthers(Rewriter& rewriter, std::span<const BackwardPart::Gradient> added,
                         std::span<const BackwardPart::Gradient> others);

// The first op of the fetches that end the program, or else its yield.
Op& EndOf(const Graph& graph);
// By fetch ops if the program has some, so that they are outputs of its file too.
void AddOutputs(Rewriter& rewriter, std::span<Value* const> values);
// The others close ranks.
void EraseFetches(Rewriter& rewriter, std::span<Op* const> fetches);

void NoteUnreached(PassContext& context, std::span<Variable* const> parameters);

}  // namespace oarlock
