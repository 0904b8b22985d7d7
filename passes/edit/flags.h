#pragma once

#include <span>
#include <string>

#include "passes/edit/updates.h"

namespace oarlock {

// The parameters whose names, or keys in the state dict, match a pattern. Each must match some.
absl::StatusOr<Parameters> MatchingParameters(const Graph& graph,
                                              std::span<const std::string> patterns);

}  // namespace oarlock
