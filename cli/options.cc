#include "cli/options.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/output.h"
#include "converters/pir/pir.h"
#include "desc/model_paths.h"
#include "desc/npz.h"
#include "ir/infer.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "llvm/ADT/StringSet.h"
#include "runtime/inputs/random.h"
#include "runtime/session.h"

namespace oarlock {
namespace {

absl::StatusOr<std::vector<NamedTensor>> RunStartup(const std::string& path, uint64_t seed) {
  const ModelOptions options = {.model = path, .find_weights = false};
  OARLOCK_ASSIGN_OR_RETURN(Model startup, options.Load());
  const auto session = Session::Create(std::move(startup.graph), {.seed = seed});
  OARLOCK_RETURN_IF_ERROR(InContext(session.status(), startup.program_path));
  OARLOCK_RETURN_IF_ERROR(InContext((*session)->Run({}).status(), startup.program_path));
  return (*session)->State();
}

absl::Status MakeWeights(const ModelOptions& options, Graph& graph) {
  if (!options.startup.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedTensor> state,
                             RunStartup(options.startup, options.seed));
    OARLOCK_RETURN_IF_ERROR(InContext(SetWeights(graph, state), options.startup));
  }
  if (!options.random_weights) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(AddRandomWeights(graph, options.seed));
  return InferTypes(graph).status();
}

std::vector<std::string> FetchedNames(const std::vector<std::string>& lists, const Graph& graph) {
  std::vector<std::string> names;
  // A name may itself hold commas and spaces.
  auto known = [&](std::string_view name) { return graph.top().Find(name) != nullptr; };
  for (const std::string& list : lists) {
    if (known(list)) {
      names.push_back(list);
      continue;
    }
    for (std::string_view name : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
      names.emplace_back(known(name) ? name : absl::StripAsciiWhitespace(name));
    }
  }
  return names;
}

absl::Status Fetch(const std::vector<std::string>& lists, Graph& graph) {
  if (lists.empty()) return absl::OkStatus();
  return InContext(SetOutputs(graph, FetchedNames(lists, graph)), "--fetch");
}

absl::StatusOr<Model> LoadWith(const ModelOptions& options, bool lower,
                               std::optional<ConversionCheck>* conversion = nullptr) {
  const bool make_weights = !options.startup.empty() || options.random_weights;
  OARLOCK_REQUIRE(options.weights.empty() || !make_weights,
                  "--weights cannot be combined with --startup or --random-weights");
  OARLOCK_ASSIGN_OR_RETURN(
      Model model,
      LoadModel(options.model, {options.weights, options.find_weights && !make_weights}));
  if (options.find_weights && !make_weights && model.weights_path.empty() &&
      !AbsentWeights(*model.graph).empty()) {
    const std::string unread = UnreadWeights(model.program_path);
    if (!unread.empty()) Note(absl::StrCat("read no weights: ", unread));
  }
  if (lower && IsPir(*model.graph)) {
    absl::StatusOr<std::unique_ptr<Graph>> lowered = LowerPir(*model.graph);
    OARLOCK_RETURN_IF_ERROR(InContext(lowered.status(), model.program_path));
    if (conversion) {
      const absl::StatusOr<ConversionCheck> checked = CheckConversion(*model.graph, **lowered);
      OARLOCK_RETURN_IF_ERROR(InContext(checked.status(), model.program_path));
      *conversion = *checked;
    }
    model.graph = *std::move(lowered);
  }
  OARLOCK_RETURN_IF_ERROR(MakeWeights(options, *model.graph));
  OARLOCK_RETURN_IF_ERROR(InContext(Fetch(options.fetch, *model.graph), model.program_path));
  return model;
}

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

absl::StatusOr<Model> ModelOptions::Load(std::optional<ConversionCheck>* conversion) const {
  return LoadWith(*this, /*lower=*/true, conversion);
}

absl::StatusOr<Model> ModelOptions::LoadAsItIs() const { return LoadWith(*this, /*lower=*/false); }

absl::Status ModelOptions::CheckFetched(const Graph& graph,
                                        std::span<const NamedTensor> outputs) const {
  llvm::StringSet<> given;
  for (const NamedTensor& output : outputs) given.insert(output.name);
  for (const std::string& name : FetchedNames(fetch, graph)) {
    if (given.contains(name)) continue;
    OARLOCK_ASSIGN_OR_RETURN(const Value* value, FindLastValue(graph, name));
    const TypeKind kind = (value->type() ? value->type() : value->home()->type()).kind();
    if (kind == TypeKind::kArray) {
      if (!given.contains(name + ".0")) Note(absl::StrCat("the array ", name, " has no element 0"));
      continue;
    }
    OARLOCK_REQUIRE(kind != TypeKind::kScopes, "--fetch: ", name, " holds scopes, not a tensor");
    return Invalid("--fetch: ", name,
                   " has no value after this run: the branch or loop that writes it did not run, "
                   "or its op left it unset");
  }
  return absl::OkStatus();
}

absl::Status RequireWeights(const Graph& graph) {
  for (const Value* argument : graph.top().arguments()) {
    if (argument->kind() != ValueKind::kState || argument->home()->weight()) continue;
    for (const Use& use : argument->uses()) {
      const Slot& slot = use.user().SlotOf(use);
      OARLOCK_REQUIRE(!slot.schema || slot.schema->may_be_undefined || !use.ReadsData() ||
                          !argument->type().dense(),
                      "there is no weight for ", argument->name(),
                      "; put the weights beside the program, or give --weights, --startup or ",
                      "--random-weights");
    }
  }
  return absl::OkStatus();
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
  absl::StatusOr<std::vector<NamedTensor>> fitted = FitInputs(graph, arrays, &notes);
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
