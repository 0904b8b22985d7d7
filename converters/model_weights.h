// A graph's weights to and from their files. A path is a combined file, with its .info if there is
// one, or a folder with a file per variable; a folder that is yet to be made ends in a slash.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "desc/file_group.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

bool HasWeights(const Graph& graph);  // At least one.
// The variables that belong in a weights file, but have no weight.
std::vector<std::string_view> AbsentWeights(const Graph& graph);

// Both check the tensors against the declarations. SetWeights ignores names that the graph lacks.
absl::Status LoadWeights(Graph& graph, const std::string& path);
absl::Status SetWeights(Graph& graph, std::span<const NamedTensor> tensors);

// The tensors in `state` take the place of the graph's own.
absl::Status AddWeights(const Graph& graph, const std::string& path, FileGroup& files,
                        std::span<const NamedTensor> state = {});

// Whether `path` holds exactly the graph's weights.
bool HasWeightsOfFile(const Graph& graph, const std::string& path);

}  // namespace oarlock
