// Files that are written together, such as a program and its weights.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "desc/temporary_files.h"
#include "support/status.h"

namespace llvm {
class raw_ostream;
}  // namespace llvm

namespace oarlock {

// Each file is written under a temporary name, and Commit() renames them all. Until then, and if
// anything fails, the old files stay as they were. A mapping of an old file stays valid. A group
// replaces no read-only file, and none of CurrentInputs() unless it is told that it may.
class FileGroup {
 public:
  using Writer = absl::FunctionRef<absl::Status(llvm::raw_ostream&)>;

  enum class Role : uint8_t {
    // The user named it. If it is a link, the file at its end is replaced.
    kNamed,
    // The same, and the others are read through it. It is away while they are renamed, so that not
    // even a crash leaves it with files that are not its own.
    kProgram,
    // It only comes with a named file, and is left alone if it has these bytes. A link is followed
    // only if the program is a link too: who else reads the file at its end cannot be known.
    kCompanion,
  };

  // Creates missing folders. "-", devices and pipes are written at once. Errors name the path.
  // `root` is for files in many sub-folders of one folder, which then stands for them all.
  absl::Status Add(const std::string& path, Writer write, Role role = Role::kNamed,
                   const std::string& root = "");
  absl::Status Add(const std::string& path, std::string_view bytes, Role role = Role::kNamed);

  // For a companion that would not match the others. SetAside keeps it under another name, and
  // returns that.
  void Remove(const std::string& path);
  std::string SetAside(const std::string& path);

  void MayReplace(const std::string& input);

  // `check` runs while no other save or load uses the folders. It may refuse, or remove files.
  void BeforeCommit(std::function<absl::Status()> check);
  // The file that holds what `path` will hold after Commit(); empty if it will be gone.
  std::string Future(const std::string& path) const;
  std::vector<std::string> ChangedPaths() const;  // Absolute.

  // Fails as Commit() would, but changes nothing.
  absl::Status Rehearse();
  absl::Status Commit();

 private:
  struct Entry {
    std::string name;       // As it was given.
    std::string temporary;  // Empty for a removal.
    Role role = Role::kCompanion;
    std::string kept_as;
  };

  std::string TargetOf(const std::string& path, Role role) const;
  absl::Status Prepare(FolderLock& lock);
  absl::Status Rename() const;

  TemporaryFiles temporaries_;
  std::map<std::string, Entry> entries_;  // By the absolute path that is replaced.
  std::set<std::string> folders_;
  std::set<std::string> replaceable_;
  std::vector<std::function<absl::Status()>> checks_;
  bool program_is_link_ = false;
};

// A group of one.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

// "-", a device or a pipe.
bool IsStream(const std::string& path);
// Fails if a file is there that is read-only. The caller holds a FolderLock.
absl::Status CheckWritable(const std::string& path);
// Fails with kFailedPrecondition if it is one of CurrentInputs().
absl::Status CheckNotAnInput(const std::string& path);
// Where the old file is while a group replaces it, and stays if the process is killed just then.
std::string BackupOf(const std::string& path);

}  // namespace oarlock
