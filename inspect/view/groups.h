// Folds a large program into a tree of groups, each small enough to read. A group is a stretch of
// the schedule, so groups never form a cycle.
#pragma once

#include <string>
#include <vector>

#include "inspect/view/outline.h"

namespace oarlock::view {

struct Group {
  int size() const { return end - begin; }

  int begin = 0;  // Nodes of the outline.
  int end = 0;
  std::string title;
  std::vector<Group> parts;  // Side by side. None if this is a single node.
};

Group Fold(const Outline& outline);

}  // namespace oarlock::view
