// From what a user names to a graph with its weights and outputs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "converters/model.h"
#include "converters/pir/check.h"

namespace oarlock {

// Is told what a user should know, though it is no error.
using Notes = std::function<void(std::string_view)>;

struct ModelSource {
  // In ProgramDesc ops. With `conversion`, the lowering of a PIR program is checked too.
  absl::StatusOr<Model> Load(std::optional<ConversionCheck>* conversion = nullptr) const;
  // The same, but a PIR program stays as it is.
  absl::StatusOr<Model> LoadAsItIs() const;
  // Fails if a run gave nothing for a name in `fetch`.
  absl::Status CheckFetched(const Graph& graph, std::span<const NamedTensor> outputs) const;

  std::string model;
  std::string weights;
  std::string startup;  // A program whose run gives the weights.
  bool random_weights = false;
  int64_t seed = 0;
  std::vector<std::string> fetch;  // Further outputs. Each may be a list with commas.
  bool find_weights = true;        // Beside the program, unless another field gives them.
  Notes note;
};

// Turns a PIR program into ProgramDesc ops, and leaves any other alone. With `conversion` it checks
// the result, and tells what it has compared.
absl::Status Lower(std::unique_ptr<Graph>& graph,
                   std::optional<ConversionCheck>* conversion = nullptr);

// Fails, with the ways out, if the program reads a weight that it lacks.
absl::Status RequireWeights(const Graph& graph);

}  // namespace oarlock
