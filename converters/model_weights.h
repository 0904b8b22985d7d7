// A graph's weights to and from their files. A path is a combined file, with its .info if there is
// one, or a folder with a file per variable; a folder that is yet to be made ends in a slash.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "desc/file_group.h"
#include "desc/model_paths.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

bool HasWeights(const Graph& graph);  // At least one.
// The variables that belong in a weights file, and those of them that have no weight.
std::vector<std::string_view> StoredNames(const Graph& graph);
std::vector<std::string_view> AbsentWeights(const Graph& graph);
// A startup program does not: it only writes them.
bool ReadsAbsentWeights(const Graph& graph);
WantedWeights WeightsWantedBy(const Graph& graph);

// Of a .pdiparams.info, if there is such a file.
absl::Status LoadJitInfo(Graph& graph, const std::string& path);
// Both check the tensors against the declarations. SetWeights ignores names that the graph lacks.
absl::Status LoadWeights(Graph& graph, const std::string& path);
absl::Status SetWeights(Graph& graph, std::span<const NamedTensor> tensors);

// The tensors in `state` take the place of the graph's own. `role` is that of a combined file.
absl::Status AddWeights(const Graph& graph, const std::string& path, FileGroup& files,
                        std::span<const NamedTensor> state = {},
                        FileGroup::Role role = FileGroup::Role::kNamed);
// The same named files, but without the tensors, for FileGroup::Rehearse.
absl::Status AddBlankWeights(const Graph& graph, const std::string& path, FileGroup& files);

}  // namespace oarlock
