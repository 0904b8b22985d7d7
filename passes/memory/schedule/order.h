// The search for an order of a block that needs less memory.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace oarlock::schedule {

// The ops' present positions in their new order, the yield last; or nothing if no order that is
// tried beats the present one.
std::vector<int> FindLeanerOrder(const Block& block);

}  // namespace oarlock::schedule
