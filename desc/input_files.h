// The files that a command, or a model in Python, has read. No output may destroy one of them, and
// no result counts if one changed while it was in use.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/status.h"

namespace oarlock {

class InputFiles {
 public:
  // `changed` is empty for a file that was copied into memory.
  void Add(const std::string& path, std::function<bool()> changed = nullptr);

  // Whether `path` leads to one of them. A hard link is a file of its own, since it is replaced,
  // not written into.
  bool Has(const std::string& path) const;
  // Absolute, with the links that they were named by.
  const std::vector<std::string>& paths() const { return paths_; }

  // Fails if one has changed, which explains whatever went wrong after it. Otherwise `result`.
  absl::Status CheckUnchanged(absl::Status result = absl::OkStatus()) const;

 private:
  std::vector<std::string> paths_;
  std::map<std::string, uint64_t> inodes_;  // By real path.
  std::vector<std::pair<std::string, std::function<bool()>>> watched_;
};

// While it lives, MappedFile::Open adds to `files` on this thread, and FileGroup protects them.
class InputScope {
 public:
  explicit InputScope(std::shared_ptr<InputFiles> files = std::make_shared<InputFiles>());
  InputScope(const InputScope&) = delete;
  InputScope& operator=(const InputScope&) = delete;
  ~InputScope();

 private:
  std::shared_ptr<InputFiles> outer_;
};

// Those of the innermost scope. Without one, a set that nobody else sees.
std::shared_ptr<InputFiles> CurrentInputs();

}  // namespace oarlock
