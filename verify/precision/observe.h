// Looks at every value of a run.
#pragma once

#include "llvm/ADT/DenseMap.h"
#include "verify/execution.h"

namespace oarlock {

// For each result in `graph`, the one in `other` that is the same write of the same name. A name
// that the two write a different number of times has none.
llvm::DenseMap<const Value*, const Value*> Namesakes(const Graph& graph, const Graph& other);

// Runs one step op by op. `observe` gets the ops of `graph` itself. Raises.
Outcome RunObserved(const Graph& graph, const Batch& batch, uint64_t seed, const Observer& observe);

}  // namespace oarlock
