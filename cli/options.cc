#include "cli/options.h"

#include "cli/output.h"
#include "driver/batches.h"
#include "ir/program.h"
#include "runtime/inputs/random.h"

namespace oarlock {

namespace {

void NoteText(std::string_view text) { Note(text); }

}  // namespace

ModelOptions::ModelOptions() { note = NoteText; }

void ModelOptions::DeclareFiles(CommandLine& line) {
  line.Positional("MODEL", model,
                  "A .pdmodel, __model__, .json, .pbtxt or .oir file, a folder with one, or -");
  line.Option("--weights", "PATH", weights,
              "A combined file, or a folder with a file per variable (default: beside MODEL)");
}

void ModelOptions::Declare(CommandLine& line) {
  DeclareFiles(line);
  line.Option("--startup", "PROGRAM", startup, "Take the weights from running this program");
  line.Flag("--random-weights", random_weights, "Make up the weights");
  line.Option("--seed", "N", seed, "For random inputs, weights and ops (default: 0)");
  line.Option("--fetch", "a,b", fetch, "Variables that count as outputs");
}

void PipelineOptions::Declare(CommandLine& line) {
  line.Option("-p,--pipeline", "PIPELINE", pipeline,
              "Passes to apply first (default: the best for the program)");
  line.Option("--memory-budget", "BYTES", budget,
              "Recompute activations until the arena fits, as in 512MiB");
  std::vector<std::string> names;
  for (const Backend* each : AllBackends()) names.emplace_back(each->name);
  line.Choice("--device", names, device, absl::StrCat("(default: ", device, ")"));
}

void InputOptions::Declare(CommandLine& line) {
  line.Option("--input", "FILE", inputs, "An .npz file, or NAME=FILE.npy (default: random inputs)");
  line.Option("--shape", "x=1,3,8,8", shapes, "The shape of a random input");
}

absl::StatusOr<std::vector<NamedTensor>> InputOptions::Load(const Graph& graph,
                                                            uint64_t seed) const {
  if (inputs.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> chosen, Shapes(graph));
    return RandomInputs(graph, chosen, seed);
  }
  OARLOCK_REQUIRE(shapes.empty(),
                  "--shape sizes random inputs, and cannot be combined with --input");
  OARLOCK_ASSIGN_OR_RETURN(std::vector<Batch> batches, ReadBatches(inputs, graph, NoteText));
  if (batches.size() > 1)
    Note(absl::StrCat("this takes only the first of ", batches.size(), " batches"));
  return std::move(batches[0]);
}

void BatchOptions::Declare(CommandLine& line, const std::string& purpose) {
  line.Option("--input", "DATA", inputs,
              purpose + ": an .npz file, NAME=FILE.npy, or a folder of batches");
}

absl::StatusOr<std::vector<Batch>> BatchOptions::Load(const Graph& graph) const {
  return ReadBatches(inputs, graph, NoteText);
}

absl::StatusOr<std::vector<NamedShape>> InputOptions::Shapes(const Graph& graph) const {
  std::vector<NamedShape> chosen;
  if (!inputs.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> tensors, Load(graph, 0));
    for (const auto& [name, tensor] : tensors) chosen.push_back({name, tensor.dims()});
    return chosen;
  }
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> given, ParseShapes(shapes));
  std::vector<std::string> notes;
  OARLOCK_ASSIGN_OR_RETURN(chosen, InputShapes(graph, given, &notes));
  for (const std::string& note : notes) Note(note);
  return chosen;
}

}  // namespace oarlock
