// The differences that no edge shows.
#pragma once

#include "inspect/diff/findings.h"

namespace oarlock::diff {

// Blames the fewest ops with effects whose moving explains their new order.
void CompareOrder(Findings& findings);
// Writes of a persistable may change places with no edge between them.
void CompareLastWrites(Findings& findings);
// Whether ops that correspond stand in another order, harmless or not.
bool IsReordered(const Findings& findings);

}  // namespace oarlock::diff
