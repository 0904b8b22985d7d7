// A file has one place per variable, and a graph any number of values. After rewrites two values
// of one home may be live at once; this sends each value home again.
#pragma once

#include "ir/graph.h"

namespace oarlock {

// Whether the value must keep its home, since its op or a reader finds it by name.
bool IsPinned(const Value& value);

// Whether a result has the home of an operand that the op's schema does not tie to it. Few of
// Paddle's kernels survive that, so a rewrite must not bring it about.
bool OverwritesOperand(const Op& op);

// Whether every operand is the latest write to its home, as in a graph fresh from a file.
bool NamesAreInOrder(const Graph& graph);

// Makes that so. One of two values that collide gets a fresh variable; if both are pinned to the
// name, `assign` ops save and restore the earlier. Operands are kept apart from results in every op
// for which `may_overwrite` is false.
void PutNamesInOrder(Graph& graph, llvm::function_ref<bool(const Op&)> may_overwrite);

}  // namespace oarlock
