#include "cli/options.h"

#include <filesystem>

#include "absl/strings/str_join.h"
#include "cli/output.h"
#include "desc/npz.h"
#include "ir/program.h"
#include "runtime/inputs/random.h"

namespace oarlock {
namespace {

// "in.npz", "x=x.npy", or "x.npy" for a program with one input.
absl::Status ReadInput(const std::string& argument, const Graph& graph,
                       std::vector<NamedTensor>& arrays) {
  std::error_code ignored;
  const size_t equals =
      std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  if (equals == std::string::npos && !argument.ends_with(".npy")) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> read, ReadNpz(argument));
    arrays.insert(arrays.end(), read.begin(), read.end());
    // numpy.savez(file, x) makes up this name.
    if (const std::vector<Value*> inputs = ProgramInputs(graph);
        inputs.size() == 1 && read.size() == 1 && read[0].name == "arr_0") {
      arrays.back().name = inputs[0]->name();
    }
    return absl::OkStatus();
  }
  std::string name = argument.substr(0, equals);
  if (equals == std::string::npos) {
    const std::vector<Value*> inputs = ProgramInputs(graph);
    OARLOCK_REQUIRE(inputs.size() == 1, "say which input this is: --input NAME=", argument);
    name = inputs[0]->name();
  }
  OARLOCK_ASSIGN_OR_RETURN(const Tensor tensor, ReadNpy(argument.substr(equals + 1)));
  arrays.push_back({name, tensor});
  return absl::OkStatus();
}

}  // namespace

ModelOptions::ModelOptions() {
  note = [](std::string_view text) { Note(text); };
}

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
  std::vector<NamedTensor> arrays;
  for (const std::string& input : inputs) OARLOCK_RETURN_IF_ERROR(ReadInput(input, graph, arrays));
  OARLOCK_RETURN_IF_ERROR(AttachLod(arrays));
  std::vector<std::string> notes;
  absl::StatusOr<std::vector<NamedTensor>> fitted = FitInputs(ProgramInputs(graph), arrays, &notes);
  OARLOCK_RETURN_IF_ERROR(InContext(fitted.status(), absl::StrJoin(inputs, ", ")));
  for (const std::string& note : notes) Note(note);
  return fitted;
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
