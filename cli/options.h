// The options that several commands share. Each group declares its flags.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "driver/load.h"
#include "driver/plan.h"

namespace oarlock {

// MODEL, --weights, --startup, --random-weights, --seed and --fetch. It prints its notes.
struct ModelOptions : ModelSource {
  ModelOptions();
  void Declare(CommandLine& line);
  // Only MODEL and --weights.
  void DeclareFiles(CommandLine& line);
};

// -p, --memory-budget and --device, as `run` and `plan` take them.
struct PipelineOptions : RunSettings {
  void Declare(CommandLine& line);
};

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

// --input, where it is data to measure an error on.
struct BatchOptions {
  void Declare(CommandLine& line, const std::string& purpose);
  absl::StatusOr<std::vector<Batch>> Load(const Graph& graph) const;  // None without the option.

  std::vector<std::string> inputs;
};

}  // namespace oarlock
