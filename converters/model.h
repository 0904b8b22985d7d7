// A model is a program file with the weights beside it. docs/files.md has the conventions.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "converters/model_weights.h"
#include "desc/file_group.h"
#include "desc/input_files.h"
#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

struct Model {
  std::unique_ptr<Graph> graph;
  std::string program_path;
  std::string weights_path;  // Empty if no weights were read.
  std::string real_path;     // Of the program when it was read, whatever the working folder is now.
  std::shared_ptr<InputFiles> inputs = std::make_shared<InputFiles>();
  std::vector<std::string> notes;  // On its weights.
};

struct LoadOptions {
  std::string weights;       // A combined file, a folder with a file per variable, or a state dict.
  bool find_weights = true;  // Otherwise, whether to look for them beside the program.
};

// `path` is a .pdmodel, `__model__`, .pbtxt, PIR .json or .oir file, such a name without its
// extension, a folder or "-". A model whose weights are not found loads without them.
absl::StatusOr<Model> LoadModel(const std::string& path, const LoadOptions& options = {});

// The extension picks the format, and "-" is text on standard output. Weights, if the graph has
// them, go beside the program. Either all files are replaced or none, and no other program gets
// other weights by it. Inputs are replaced only if `path` is the program of `source`.
// `kept_ops` is as for ForStockPaddle.
absl::Status SaveModel(const Graph& graph, const std::string& path, const Model* source = nullptr,
                       std::vector<std::string>* notes = nullptr,
                       std::span<const std::string> kept_ops = {});
// For the caller to commit together with further files, while `graph` lives. It does not lower a
// PIR program, and leaves out weights that have no place.
absl::Status AddModel(const Graph& graph, const std::string& path, FileGroup& files);
// What SaveModel would say of the name, before any work is done.
absl::Status CheckModelName(const std::string& path);

// Likewise for the weights of `program` after a run, which go to a combined file or a folder.
absl::Status AddState(const Graph& graph, const std::string& program, const std::string& path,
                      std::span<const NamedTensor> state, FileGroup& files);
absl::Status CheckStateName(const Graph& graph, const std::string& program,
                            const std::string& path);

}  // namespace oarlock
