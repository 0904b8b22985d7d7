// Decides which node of one program stands for which of the other. The comparison checks every
// pair, so a poor choice makes the report longer but never hides a difference.
#pragma once

#include <cstdint>
#include <vector>

#include "inspect/diff/flow.h"

namespace oarlock::diff {

struct Matching {
  static constexpr int32_t kNone = -1;

  // Whether two inputs read what corresponds.
  bool Agree(const Flow& a, Source left, const Flow& b, Source right) const {
    if (left.node < 0 || right.node < 0) return left.node == right.node;
    return in_b[left.node] == right.node &&
           a.outputs[left.output].port == b.outputs[right.output].port;
  }

  std::vector<int32_t> in_b;  // By node of A.
  std::vector<int32_t> in_a;  // By node of B.
};

Matching Match(const Flow& a, const Flow& b);

}  // namespace oarlock::diff
