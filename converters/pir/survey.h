// What lowering needs to know of the ops before and after the one at hand. It is gathered first,
// since those before are no longer PIR ops when its turn comes.
#pragma once

#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace oarlock::pir {

struct Survey {
  explicit Survey(const Graph& graph);

  llvm::DenseSet<const Variable*> overwritten;   // By an op in place.
  llvm::DenseSet<const Variable*> non_negative;  // As far as their ops show it.
  // The ops that have a BoundName, and those of them whose operand is marked as persistable.
  std::vector<const Op*> bindings;
  llvm::DenseSet<const Op*> persistent;
  // Each cf.stack_create, with each place in its tuples that is read when they are popped.
  llvm::DenseSet<std::pair<const Op*, size_t>> popped;
  // The set_value of each set_value_grad, where the program tells.
  llvm::DenseMap<const Op*, const Op*> forward_ops;
};

}  // namespace oarlock::pir
