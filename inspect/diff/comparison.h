// Checks every pair of a matching, and lists what is left over.
#pragma once

#include "inspect/diff/diff.h"
#include "inspect/diff/flow.h"

namespace oarlock::diff {

struct Comparison {
  ProgramDiff diff;
  bool reordered = false;  // Ops that correspond stand in another order, harmless or not.
};

Comparison Compare(const Graph& a, const Graph& b, Trust trust, const DiffOptions& options);

}  // namespace oarlock::diff
