#pragma once

#include <vector>

#include "ir/graph.h"

namespace oarlock {

// Two names that an op makes share memory.
struct HiddenAlias {
  // An op writes one name, and so may change others that it does not name.
  struct Write {
    const Op* op;
    const Variable* written;
    std::vector<const Variable*> reaches;
  };

  const Op* op;
  const Variable* source;  // For coalesce_tensor, the fused buffer.
  const Variable* target;
  std::vector<Write> writes;
  bool outlives_step = false;  // It leaves two persistables sharing, which no weights file records.
};

bool HasHiddenAliases(const Graph& graph);

// In program order. A write counts if it travels on some path, in some iteration or step.
std::vector<HiddenAlias> FindHiddenAliases(const Graph& graph);

}  // namespace oarlock
