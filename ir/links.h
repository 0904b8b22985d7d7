// What readers of files demand of the parent and forward links between blocks.
#pragma once

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// The links from `block` must not lead back to it, nor to so many blocks that finding a name is
// slow. Takes constant time.
absl::Status CheckLinks(const Block& block);

}  // namespace oarlock
