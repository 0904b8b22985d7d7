#include "verify/case.h"

#include <filesystem>

#include "converters/pir/pir.h"
#include "desc/model_paths.h"
#include "desc/npz.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "runtime/inputs/inputs.h"
#include "verify/json_files.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

}  // namespace

absl::StatusOr<Case> ReadCase(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return Case{.program = path};
  const fs::path folder = path;
  OARLOCK_ASSIGN_OR_RETURN(const llvm::json::Value spec, ReadJsonFile(folder / kCaseFile));
  Case found{.folder = path};
  std::optional<std::string> weights;
  llvm::json::Path::Root root(kCaseFile);
  llvm::json::ObjectMapper fields(spec, root);
  OARLOCK_REQUIRE(fields && fields.mapOptional("program", found.program) &&
                      fields.map("weights", weights) && fields.mapOptional("fetch", found.fetch) &&
                      fields.mapOptional("steps", found.steps) &&
                      fields.mapOptional("rtol", found.tolerance.relative) &&
                      fields.mapOptional("atol", found.tolerance.absolute),
                  path, ": ", llvm::toString(root.getError()));
  OARLOCK_REQUIRE(found.steps >= 1, path, ": ", kCaseFile, " must have at least one step");
  OARLOCK_ASSIGN_OR_RETURN(found.program, FindProgram(folder / found.program));
  if (weights) found.weights.weights = folder / *weights;
  found.weights.find_weights = spec.getAsObject()->get("weights") == nullptr;
  return found;
}

absl::StatusOr<std::vector<NamedTensor>> Case::Inputs() const {
  const fs::path path = fs::path(folder) / "inputs.npz";
  return folder.empty() || !Exists(path) ? std::vector<NamedTensor>() : ReadNpz(path);
}

absl::StatusOr<std::optional<Outcome>> Case::Expected(const Graph& graph) const {
  const fs::path outputs = fs::path(folder) / "expected.npz";
  const fs::path state = fs::path(folder) / "expected.pdiparams";
  if (folder.empty() || (!Exists(outputs) && !Exists(state))) return std::nullopt;
  Outcome expected;
  if (Exists(outputs)) {
    OARLOCK_ASSIGN_OR_RETURN(expected.outputs, ReadNpz(outputs));
    OARLOCK_REQUIRE(!expected.outputs.empty(), "expected.npz holds no array");
  }
  if (!Exists(state)) return expected;
  const std::unique_ptr<Graph> trained = Clone(graph);
  OARLOCK_RETURN_IF_ERROR(LoadWeights(*trained, state));
  for (const Variable* variable : StateVariables(*trained))
    expected.state.push_back({std::string(variable->name()), variable->weight()});
  return expected;
}

Deviation Case::Compare(Outcome expected, const Outcome& got, const Graph& graph) const {
  if (expected.state.empty()) expected.state = got.state;
  for (auto& [name, tensor] : expected.outputs) {
    if (tensor.lod.empty()) tensor.lod = FindTensor(got.outputs, name).lod;
  }
  return CompareOutcomes(expected, got, graph, tolerance);
}

std::optional<Case> CaseOf(const std::string& program_path) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(program_path, ignored).parent_path();
  if (!Exists(folder / kCaseFile)) return std::nullopt;
  absl::StatusOr<Case> found = ReadCase(folder);
  if (!found.ok() || !fs::equivalent(found->program, program_path, ignored)) return std::nullopt;
  return *std::move(found);
}

std::vector<NamedTensor> CaseInputs(const std::string& program_path, const Graph& graph) {
  const std::vector<NamedTensor> none;
  const std::vector<NamedTensor> inputs =
      CaseOf(program_path).value_or(Case()).Inputs().value_or(none);
  return inputs.empty() ? none : CompleteInputs(graph, inputs, 0).value_or(none);
}

absl::Status CheckConvertedValues(const std::string& program_path) {
  const absl::Status unknown = Unsupported("PIR ops do not run");
  const std::optional<Case> found = CaseOf(program_path);
  if (!found) return unknown;
  OARLOCK_ASSIGN_OR_RETURN(const Model model, LoadModel(found->program, found->weights));
  OARLOCK_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, LowerPir(*model.graph));
  if (!found->fetch.empty()) OARLOCK_RETURN_IF_ERROR(SetOutputs(*graph, found->fetch));
  OARLOCK_ASSIGN_OR_RETURN(const std::optional<Outcome> expected, found->Expected(*graph));
  if (!expected) return unknown;
  OARLOCK_ASSIGN_OR_RETURN(std::vector<NamedTensor> inputs, found->Inputs());
  OARLOCK_ASSIGN_OR_RETURN(inputs, FitInputs(ProgramInputs(*graph), inputs));
  OARLOCK_ASSIGN_OR_RETURN(const Outcome got, RunSteps(Clone(*graph), inputs, found->steps, {}));
  const Deviation deviation = found->Compare(*expected, got, *graph);
  if (!deviation.beyond_rounding) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat("the conversion does not give the values that its case ",
                                         "expects: ", deviation.value, " ", deviation.text));
}

}  // namespace oarlock
