// A model is a program file with the weights beside it. docs/files.md has the conventions.
#pragma once

#include <memory>
#include <string>

#include "converters/model_weights.h"
#include "desc/file_group.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

struct Model {
  std::unique_ptr<Graph> graph;
  std::string program_path;
  std::string weights_path;  // Empty if no weights were read.
};

struct LoadOptions {
  std::string weights;       // A combined file, or a folder with a file per variable.
  bool find_weights = true;  // Otherwise, whether to look for them beside the program.
};

// `path` is a .pdmodel, `__model__`, .pbtxt, PIR .json or .oir file, such a name without its
// extension, a folder or "-". A model whose weights are not found loads without them.
absl::StatusOr<Model> LoadModel(const std::string& path, const LoadOptions& options = {});

// The extension picks the format, and "-" is text on standard output. Weights, if the graph has
// them, go beside the program. Either all files are replaced or none. If the graph came from
// `source`, this refuses to leave that program with weights that are not its own.
absl::Status SaveModel(const Graph& graph, const std::string& path, const Model* source = nullptr);
// The same, for the caller to commit together with further files.
absl::Status AddModel(const Graph& graph, const std::string& path, FileGroup& files,
                      const Model* source = nullptr);

// What SaveModel would say of the name, before any work is done.
absl::Status CheckModelName(const std::string& path);

}  // namespace oarlock
