// Takes the training of some parameters out of a program.
#pragma once

#include "llvm/ADT/SetVector.h"
#include "passes/pass.h"

namespace oarlock {

using Parameters = llvm::SetVector<Variable*>;

// Those that an optimizer op takes as Param.
Parameters UpdatedParameters(const Graph& graph);

// Leaves the program as Paddle would have built it with these frozen: without their optimizer ops
// and state, their gradients, and their share in a global norm. Fails where that cannot be told.
absl::Status DropUpdates(PassContext& context, const Parameters& frozen);

}  // namespace oarlock
