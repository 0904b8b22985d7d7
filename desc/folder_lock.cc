#include "desc/folder_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "desc/links.h"
#include "support/interrupt.h"

namespace oarlock {
namespace {

struct flock Range(int16_t type, int64_t start, int64_t length) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

// For a random time, so that two who step back for each other do not meet again.
absl::Status Pause() {
  usleep(500 + std::random_device()() % 4000);
  return CheckInterrupt();
}

}  // namespace

Folder::Folder(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {}

Folder::~Folder() {
  if (descriptor_ < 0) return;
  ClearMarks();  // Another thread's child may have a copy of the descriptor.
  close(descriptor_);
}

bool Folder::Mark(int64_t number) const {
  const struct flock range = Range(F_RDLCK, number, 1);
  return fcntl(descriptor_, F_OFD_SETLK, &range) == 0;
}

void Folder::ClearMarks() const {
  const struct flock all = Range(F_UNLCK, 0, 0);
  fcntl(descriptor_, F_OFD_SETLK, &all);
}

bool Folder::OthersHaveMarked(int64_t number) const {
  struct flock range = Range(F_WRLCK, number, 1);
  return fcntl(descriptor_, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void Folder::Sync() const { fsync(descriptor_); }

absl::Status FolderLock::Take(const std::set<std::string>& paths, Mode mode) {
  std::set<std::pair<dev_t, ino_t>> seen;  // A folder may be mounted in two places.
  for (const std::string& path : paths) {
    struct stat status = {};
    if (stat(path.c_str(), &status) == 0 && seen.emplace(status.st_dev, status.st_ino).second)
      folders_.emplace_back(path);
  }
  const auto others = [&](Mode other) {
    return std::ranges::any_of(folders_,
                               [&](const Folder& each) { return each.OthersHaveMarked(other); });
  };
  // Each sets its mark before it looks, so of two that come together at least one sees the other.
  // All step back for one that renames, which in turn waits for the readers that came before it.
  while (true) {
    for (const Folder& folder : folders_) folder.Mark(mode);
    if (!others(kRename)) break;
    for (const Folder& folder : folders_) folder.ClearMarks();
    OARLOCK_RETURN_IF_ERROR(Pause());
  }
  while (mode == kRename && others(kRead)) OARLOCK_RETURN_IF_ERROR(Pause());
  return absl::OkStatus();
}

absl::Status FolderLock::TakeToRead(const std::string& file) {
  return Take({std::filesystem::path(RealPath(file)).parent_path()}, kRead);
}

}  // namespace oarlock
