// Explains a plan in words and numbers.
#pragma once

#include <string>
#include <vector>

#include "passes/memory/inplace.h"
#include "passes/memory/plan.h"

namespace oarlock {

// The first step at which the arena's lower bound is reached.
struct Peak {
  struct Occupant {
    int64_t bytes;
    const Value* value;  // The latest in its buffer; null for the op's workspace.
  };

  const Op* op = nullptr;           // Null if the arena is empty.
  std::vector<Occupant> occupants;  // The largest first.
};

Peak FindPeak(const Plan& plan);

struct SharingCounts {
  int64_t in_place = 0;
  int64_t views = 0;
  int64_t parts = 0;
  int64_t pooled = 0;  // Tensors outside the plan.
};

SharingCounts CountSharing(const Plan& plan);

// The results of that name, in the order of the steps, after the arguments of the top block.
std::vector<const Value*> ValuesNamed(const Graph& graph, std::string_view name);

// Whether the value takes no memory of its own: it overwrites an operand, is a view, or lies in a
// concat.
bool SharesMemory(const Value& value);

// Sentences on where a value comes from, where it lies, and what does or cannot reuse its memory.
struct Explanation {
  std::string origin;
  std::string sharing;
  std::string place;
  std::vector<std::string> afterwards;
};

Explanation Explain(const Value& value, const Plan& plan, std::span<const Refusal> refusals,
                    const OpNamer& name);

}  // namespace oarlock
