// Files that are written together, such as a program and its weights.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "support/status.h"

namespace llvm {
class raw_ostream;
}  // namespace llvm

namespace oarlock {

// Each file is written under a temporary name, and Commit() renames them all. Until then, and if
// anything fails, the old files stay as they were. A mapping of an old file stays valid, so input
// and output may be the same file.
class FileGroup {
 public:
  using Writer = absl::FunctionRef<absl::Status(llvm::raw_ostream&)>;

  FileGroup() = default;
  FileGroup(const FileGroup&) = delete;
  FileGroup& operator=(const FileGroup&) = delete;
  ~FileGroup();

  // Creates missing folders. "-", devices and pipes are written at once. Errors name the path.
  absl::Status Add(const std::string& path, Writer write);
  absl::Status Add(const std::string& path, std::string_view bytes);

  // Has Commit() delete a file that would no longer match the others.
  void Remove(const std::string& path);

  absl::Status Commit();

 private:
  struct Entry {
    std::string path;
    std::string temporary;  // Empty for a removal.
  };

  void Discard();

  std::vector<Entry> entries_;
};

// A group of one.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

}  // namespace oarlock
