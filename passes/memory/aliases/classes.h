// Which variables may ever share memory, whatever the order of the ops.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock {

// After `op`, `target` lies in the memory of `source`. For coalesce_tensor, `source` is its own
// FusedOutput.
struct AliasEdge {
  const Value* source;
  const Value* target;
};

std::vector<AliasEdge> AliasEdges(const Op& op);

struct AliasClass {
  std::vector<Variable*> variables;
  const Op* first_op = nullptr;
  bool coalesces = false;
  bool uniform = true;  // Every value of every variable has one type.
  // An alias op in a region rebinds an outer name, so later sharing depends on whether it ran.
  bool rebinds_outer = false;
  // An op whose sharing, left over from the last step or iteration, may matter in the next.
  const Op* outlasts_step = nullptr;
  const Op* outlasts_iteration = nullptr;
};

struct AliasClasses {
  explicit AliasClasses(const Graph& graph);

  // -1 for a variable that no alias op names.
  int Of(const Variable* variable) const { return index.lookup_or(variable, -1); }

  std::vector<AliasClass> classes;
  llvm::DenseMap<const Variable*, int> index;
};

// Whether the variable starts anew each time that the block does.
bool IsLocal(const Variable& variable, const Block& block);
// A loop in test mode keeps one scope, and so its locals' buffers, for all iterations.
bool KeepsItsScope(const Block& block);

}  // namespace oarlock
