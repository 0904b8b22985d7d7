// What inference claims for open dimensions must hold at any sizes.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"
#include "verify/generator/dice.h"

namespace oarlock {

// The inputs with other sizes, often 0 or 1, where the graph leaves them open.
std::vector<NamedTensor> Resized(const Graph& graph, std::span<const NamedTensor> inputs,
                                 Dice& dice);

// Infers the graph's types, and compares them and the known elements with what its ops compute from
// these inputs, as far as they run. An op that runs must also pass its rule with the open types.
// If the whole graph `runs`, its constraints must hold.
absl::Status CheckTypes(Graph& graph, std::span<const NamedTensor> inputs, bool runs);

}  // namespace oarlock
