// Users' ops as text. A body is code, so the text holds what it builds for each form of the op that
// the program uses:
//
//   define gated(a, b) -> (Out)
//   body gated(%a, %b) {
//     %1 = silu(%a)
//     %2 = elementwise_mul(%1, %b)
//     yield %2
//   }
#pragma once

#include <string>

#include "ir/graph.h"
#include "ir/schema.h"

namespace oarlock::text {

// Of all users' ops in the graph. A body that cannot be built is left out, and is an error.
absl::Status AppendDefinitions(std::string& out, const Graph& graph, bool brief);
absl::Status AppendBody(std::string& out, const Op& op, bool brief);

// The name of a body's argument: that of its slot, and in a list its position too.
inline std::string ArgumentName(const SlotSchema& slot, size_t index) {
  return slot.list ? absl::StrCat(slot.name, ".", index) : std::string(slot.name.str());
}

}  // namespace oarlock::text
