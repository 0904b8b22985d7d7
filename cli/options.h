// The options that several commands share. Each group declares its flags, and acts on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "converters/model.h"
#include "converters/pir/check.h"
#include "runtime/inputs/inputs.h"

namespace oarlock {

// MODEL, --weights, --startup, --random-weights, --seed and --fetch.
struct ModelOptions {
  void Declare(CommandLine& line);
  // Only MODEL and --weights.
  void DeclareFiles(CommandLine& line);

  // With its weights and outputs, and in ProgramDesc ops: a PIR program is lowered.
  // With `conversion`, the lowering is checked too, and it tells what was.
  absl::StatusOr<Model> Load(std::optional<ConversionCheck>* conversion = nullptr) const;
  // The same, but a PIR program stays as it is.
  absl::StatusOr<Model> LoadAsItIs() const;
  // Fails if a run gave nothing for a name in --fetch.
  absl::Status CheckFetched(const Graph& graph, std::span<const NamedTensor> outputs) const;

  std::string model;
  std::string weights;
  std::string startup;
  bool random_weights = false;
  int64_t seed = 0;
  std::vector<std::string> fetch;
  bool find_weights = true;  // Beside the program, unless an option gives them.
};

// Fails, with the ways out, if the program reads a weight that it lacks.
absl::Status RequireWeights(const Graph& graph);

// --input and --shape. Both functions print their notes.
struct InputOptions {
  void Declare(CommandLine& line);

  // One for each of ProgramInputs: from --input, or else seeded and random.
  absl::StatusOr<std::vector<NamedTensor>> Load(const Graph& graph, uint64_t seed) const;
  // Only their shapes.
  absl::StatusOr<std::vector<NamedShape>> Shapes(const Graph& graph) const;

  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
};

}  // namespace oarlock
