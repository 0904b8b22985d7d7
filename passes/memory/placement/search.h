// The exact search for a placement within a capacity.
#pragma once

#include "passes/memory/placement/capacity.h"
#include "passes/memory/placement/problem.h"

namespace oarlock::placement {

// Writes `offsets` only when it finds a placement. The capacity is at least the lower bound.
Verdict Search(const Problem& problem, int64_t capacity, Budget& budget, Offsets& offsets);

}  // namespace oarlock::placement
