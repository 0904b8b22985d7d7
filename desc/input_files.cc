#include "desc/input_files.h"

#include <sys/stat.h>

#include "desc/links.h"

namespace oarlock {
namespace {

thread_local std::shared_ptr<InputFiles> innermost;

uint64_t InodeOf(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

void InputFiles::Add(const std::string& path, std::function<bool()> changed) {
  const std::vector<std::string> chain = LinkChain(path);
  paths_.push_back(chain.front());
  inodes_[chain.back()] = InodeOf(path);
  if (changed) watched_.emplace_back(path, std::move(changed));
}

bool InputFiles::Has(const std::string& path) const {
  const auto found = inodes_.find(RealPath(path));
  return found != inodes_.end() && found->second == InodeOf(path);
}

absl::Status InputFiles::CheckUnchanged(absl::Status result) const {
  for (const auto& [path, changed] : watched_) {
    OARLOCK_REQUIRE(!changed(), path, " has been written over since it was loaded; load it again");
  }
  return result;
}

InputScope::InputScope(std::shared_ptr<InputFiles> files)
    : outer_(std::exchange(innermost, std::move(files))) {}

InputScope::~InputScope() { innermost = std::move(outer_); }

std::shared_ptr<InputFiles> CurrentInputs() {
  return innermost ? innermost : std::make_shared<InputFiles>();
}

}  // namespace oarlock
