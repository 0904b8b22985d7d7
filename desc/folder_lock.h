// How processes and threads that use one folder keep out of each other's way.
#pragma once

#include <cstdint>
#include <list>
#include <set>
#include <string>

#include "support/status.h"

namespace oarlock {

// An open folder, on which numbered marks are set for others to see. A mark is a shared lock on one
// byte, so it needs no permission to write, leaves no file behind, ends with its process, and does
// not meet the lock of `flock FOLDER COMMAND`.
class Folder {
 public:
  explicit Folder(const std::string& path);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  // False if the folder cannot be read, or its file system has no locks.
  bool Mark(int64_t number) const;
  void ClearMarks() const;
  bool OthersHaveMarked(int64_t number) const;

  // Makes renames in it survive a loss of power.
  void Sync() const;

 private:
  const int descriptor_;
};

// Many may read the files of a folder at a time, or one may rename them.
class FolderLock {
 public:
  enum Mode : uint8_t { kRead, kRename };
  // Marks from here on are free for other uses.
  static constexpr int64_t kFirstFreeMark = 2;

  // Waits for all the folders, which are real paths, and holds them until it is destroyed. Fails
  // only if it is interrupted.
  absl::Status Take(const std::set<std::string>& paths, Mode mode);
  // For a look at one file, which a save moves away for a moment.
  absl::Status TakeToRead(const std::string& file);

  const std::list<Folder>& folders() const { return folders_; }

 private:
  std::list<Folder> folders_;
};

}  // namespace oarlock
