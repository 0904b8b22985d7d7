#include "inspect/regress/baseline.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "support/utf8.h"
#include "verify/json_files.h"

namespace oarlock::regress {
namespace {

namespace fs = std::filesystem;

constexpr JsonFormat kFormat = {"oarlock-baseline", 2};

}  // namespace

absl::StatusOr<std::optional<Baseline>> ReadBaseline(const std::string& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored) || fs::file_size(path, ignored) == 0) return std::nullopt;
  OARLOCK_ASSIGN_OR_RETURN(const llvm::json::Value file, ReadJsonFile(path, kFormat));
  const llvm::json::Object& fields = *file.getAsObject();
  Baseline baseline{fields.getString("pipeline").value_or("").str(),
                    fields.getBoolean("random_weights").value_or(false),
                    fields.getBoolean("check").value_or(false),
                    fields.getBoolean("allow_unchecked").value_or(false)};
  const llvm::json::Object* models = fields.getObject("models");
  OARLOCK_REQUIRE(models, path, ": it has no \"models\"");
  for (const auto& [name, value] : *models) {
    absl::StatusOr<Row> row = ReadRow(value);
    OARLOCK_RETURN_IF_ERROR(InContext(row.status(), absl::StrCat(path, ": ", name.str())));
    baseline.rows[name.str()] = *std::move(row);
  }
  return baseline;
}

absl::Status UpdateBaseline(const std::string& path, FileGroup& files,
                            absl::FunctionRef<void(Baseline&)> edit) {
  // The lock is on the folder, since the file is replaced.
  std::error_code ignored;
  const fs::path folder = fs::weakly_canonical(fs::absolute(path), ignored).parent_path();
  fs::create_directories(folder, ignored);
  const int lock = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock < 0) return absl::ErrnoToStatus(errno, absl::StrCat(path, ": cannot write"));
  const absl::Cleanup unlock = [lock] {
    flock(lock, LOCK_UN);  // Another thread's child may have a copy of the descriptor.
    close(lock);
  };
  while (flock(lock, LOCK_EX) != 0 && errno == EINTR) {
  }

  OARLOCK_ASSIGN_OR_RETURN(std::optional<Baseline> baseline, ReadBaseline(path));
  edit(baseline ? *baseline : baseline.emplace());
  const std::string text = JsonFileText(kFormat, [&](llvm::json::OStream& json) {
    json.attribute("pipeline", Utf8(baseline->pipeline));
    json.attribute("random_weights", baseline->random_weights);
    json.attribute("check", baseline->check);
    if (baseline->allow_unchecked) json.attribute("allow_unchecked", true);
    json.attributeObject("models", [&] {
      for (const auto& [name, row] : baseline->rows)
        json.attributeObject(name, [&] { WriteRow(json, row); });
    });
  });
  files.MayReplace(path);
  OARLOCK_RETURN_IF_ERROR(files.Add(path, text));
  return files.Commit();
}

}  // namespace oarlock::regress
