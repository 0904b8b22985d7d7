// Weights are found by their names, so programs in one folder may share them. This keeps a save
// from changing what a program other than the saved one computes.
#pragma once

#include <string>

#include "desc/file_group.h"
#include "desc/model_paths.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// Fails with kFailedPrecondition, naming the other program, if committing `files` would give it
// other weights. `graph` is that of `program`, which afterwards looks for `wanted`.
absl::Status CheckOtherPrograms(const Graph& graph, const std::string& program,
                                const WantedWeights& wanted, const FileGroup& files);

}  // namespace oarlock
