#include "inspect/regress/suite.h"

#include <filesystem>

#include "desc/model_paths.h"
#include "desc/npz.h"
#include "inspect/json_files.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "support/utf8.h"

namespace oarlock::regress {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCaseFile = "case.json";

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// Links are followed, except those back to a folder in `above`.
absl::Status AddFolder(const fs::path& folder, const fs::path& name, std::vector<fs::path> above,
                       std::map<std::string, std::string>& models) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (llvm::is_contained(above, real)) return absl::OkStatus();
  above.push_back(real);
  fs::path taken;
  if (Exists(folder / kCaseFile)) {
    // "." stays the same when the folder is moved.
    models[name.empty() ? "." : Utf8(name.native())] = folder;
    if (const absl::StatusOr<Case> found = ReadCase(folder); found.ok()) taken = found->program;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const fs::path& path = entry.path();
    if (path.filename().native().starts_with('.')) continue;
    if (IsFolder(path)) {
      OARLOCK_RETURN_IF_ERROR(AddFolder(path, name / path.filename(), above, models));
    } else if (path.lexically_normal() != taken.lexically_normal() && IsProgramFile(path)) {
      models[Utf8((name / path.filename()).native())] = path;
    }
  }
  OARLOCK_REQUIRE(!error, folder.string(), ": cannot read: ", error.message());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ListSuite(const std::string& suite) {
  OARLOCK_REQUIRE(Exists(suite), suite, ": no such folder");
  OARLOCK_REQUIRE(IsFolder(suite), suite, ": a suite is a folder of models");
  std::map<std::string, std::string> models;
  OARLOCK_RETURN_IF_ERROR(AddFolder(fs::absolute(suite), "", {}, models));
  OARLOCK_REQUIRE(
      !models.empty(), suite,
      ": it has no case.json and no program (.pdmodel, __model__, .json, .oir or .pbtxt)");
  return models;
}

absl::StatusOr<Case> ReadCase(const std::string& path) {
  if (!IsFolder(path)) return Case{.program = path};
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
  if (folder.empty() || !Exists(outputs)) return std::nullopt;
  Outcome expected;
  OARLOCK_ASSIGN_OR_RETURN(expected.outputs, ReadNpz(outputs));
  if (!Exists(state)) return expected;
  const std::unique_ptr<Graph> trained = Clone(graph);
  OARLOCK_RETURN_IF_ERROR(LoadWeights(*trained, state));
  for (const Variable* variable : StateVariables(*trained))
    expected.state.push_back({std::string(variable->name()), variable->weight()});
  return expected;
}

}  // namespace oarlock::regress
