// The order in which the nodes of a dataflow are computed, and where their tensors lie.
#pragma once

#include <vector>

#include "kernels/codegen/dataflow.h"
#include "kernels/elementwise/chain.h"

namespace oarlock::codegen {

using elementwise::Place;

// One loop or call.
struct Stage {
  std::vector<int> nodes;               // Those of a chain, a call with its results, or else one.
  DType computes_in = DType::kUnknown;  // Unknown unless it is a chain.
};

struct Schedule {
  // Whether that stage finds the input in its own chain, and not in memory.
  bool IsInChain(const Ref& input, int stage) const;

  const std::vector<Node>& nodes;
  std::vector<Stage> stages;
  std::vector<int> stage_of;  // By node.
  std::vector<Place> places;  // By node; absent if it needs no memory. For a call, its workspace.
  // Results that are computed elsewhere, since they may lie on an operand that is still needed.
  // They are copied at the end.
  std::vector<std::pair<Place, Place>> held_back;
};

// The nodes that the results need. A call that is needed gives all of its results.
std::vector<bool> NeededNodes(const Dataflow& flow);

// No chain gets more than `longest` nodes. Reserves the workspace. The type of each call must be
// that of its workspace by now.
Schedule MakeSchedule(const Dataflow& flow, const std::vector<bool>& needed, size_t longest,
                      KernelSetup& setup);

}  // namespace oarlock::codegen
