// Hashes of a node and its surroundings. They only guide the matching, so a collision cannot hide
// a difference.
#pragma once

#include <cstdint>
#include <vector>

#include "inspect/diff/flow.h"

namespace oarlock::diff {

struct Fingerprint {
  uint64_t label = 0;  // Its type and attributes, or a variable's name.
  uint64_t name = 0;   // Its type, and the name of its first result.
  uint64_t near = 0;   // Its type, and the labels of its neighbours.
  uint64_t above = 0;  // The labels and flags of itself and all that it depends on.
  uint64_t below = 0;  // The labels and flags of itself and all that depends on it.
  uint64_t whole = 0;  // Also types and order, spread up and down twice.
};

// By node.
std::vector<Fingerprint> Fingerprints(const Flow& flow);

}  // namespace oarlock::diff
