// Attributes by what they say: their order, their stored kind and spelled-out defaults do not
// count.
#pragma once

#include <vector>

#include "inspect/diff/diff.h"

namespace oarlock::diff {

uint64_t HashAttrs(const Op& op);

void CompareAttrs(const Op& a, const Op& b, std::vector<Difference::Change>& changes);
void CompareAttrs(const Variable& a, const Variable& b, std::vector<Difference::Change>& changes);

}  // namespace oarlock::diff
