// Which variables a graph still needs. Both vectors are by variable id.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace oarlock {

// Those that are the home of some result, input or argument that is read.
std::vector<bool> VariablesWithValues(const Graph& graph);

// Adds those that ops spell in their lists of names, in op_role_var, or in any string of an
// unknown op.
void MarkSpelledVariables(const Graph& graph, std::vector<bool>& used);

}  // namespace oarlock
