// A graph's weights to and from a state dict (desc/state_dict.h). A weight's key is the one that
// jit.save has noted for it, or else its name.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "desc/file_group.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

bool HoldsStateDict(const std::string& path);

// With the .pdopt of the same name, if there is one. Weights that it lacks must be in the graph
// already; they and the keys that it has over get a note.
absl::Status LoadStateDict(Graph& graph, const std::string& path, std::vector<std::string>& notes);

// A .pdopt gets the state of the optimizers, and a .pdparams the other weights. The tensors in
// `state` take the place of the graph's own.
absl::Status AddStateDict(const Graph& graph, const std::string& path, FileGroup& files,
                          std::span<const NamedTensor> state);

}  // namespace oarlock
