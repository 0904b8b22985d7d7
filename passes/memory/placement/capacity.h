// Placement in an arena of a given size.
#pragma once

#include <cstdint>
#include <span>

#include "passes/memory/placement/placement.h"

namespace oarlock {

enum class Verdict {
  kPlaced,
  kImpossible,   // Proved.
  kBudgetSpent,  // A placement may or may not exist.
};

struct Fit {
  Verdict verdict;
  Placement placement;  // The best found, which is within the capacity only if kPlaced.
};

// `steps` limits the exact search. A step takes about a nanosecond.
Fit PlaceWithin(std::span<const Interval> intervals, int64_t capacity, int64_t steps);

}  // namespace oarlock
