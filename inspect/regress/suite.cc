#include "inspect/regress/suite.h"

#include <filesystem>

#include "desc/model_paths.h"
#include "llvm/ADT/STLExtras.h"
#include "support/utf8.h"
#include "verify/case.h"

namespace oarlock::regress {
namespace {

namespace fs = std::filesystem;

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

}  // namespace oarlock::regress
