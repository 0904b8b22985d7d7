// Runs a program and its rewritten form on many inputs, to find some on which they differ.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace oarlock::prove {

struct Witness {
  std::vector<NamedTensor> inputs;
  std::string text;  // As in "element 2 was 1 and becomes 0".
};

struct Findings {
  std::optional<Witness> witness;  // On finite inputs up to 1e4.
  std::set<std::string> hazards;   // What happens beyond those, and to NaN.
};

// The two have the same inputs, with static types, and yield their results. If they are
// `equal_over_reals`, two finite results can differ only by rounding, which is a hazard.
Findings Search(const Graph& before, const Graph& after, bool equal_over_reals);

}  // namespace oarlock::prove
