// Paddle 3 counts a negative index from the end in every gather and scatter. Paddle 2.6 fails on
// one, or reads past its tensor.
#pragma once

#include "ir/graph.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock::pir {

// The integer values of a PIR program that cannot be negative, as far as their ops show it.
// `overwritten` are those that an op in place changes.
llvm::DenseSet<const Variable*> FindNonNegative(const Graph& graph,
                                                const llvm::DenseSet<const Variable*>& overwritten);

}  // namespace oarlock::pir
