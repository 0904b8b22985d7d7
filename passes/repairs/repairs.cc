#include "passes/repairs/repairs.h"

#include <vector>

#include "absl/strings/str_join.h"

namespace oarlock {

std::string NeededRepairs(const Graph& graph) {
  std::vector<std::string_view> passes;
  if (NeedsAttributeRepair(graph)) passes.push_back(kAttributeRepair);
  if (NeedsGradientRepair(graph)) passes.push_back(kGradientRepair);
  return absl::StrJoin(passes, ",");
}

}  // namespace oarlock
