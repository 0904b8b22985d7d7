// Files that are being written, under hidden names. They are removed with their owner, or by a
// signal that ends the process. After SIGKILL or a crash, the next writer in the folder does it.
#pragma once

#include <csignal>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "desc/folder_lock.h"

namespace oarlock {

class TemporaryFiles {
 public:
  TemporaryFiles();
  TemporaryFiles(const TemporaryFiles&) = delete;
  TemporaryFiles& operator=(const TemporaryFiles&) = delete;
  ~TemporaryFiles();

  // The descriptor of a new file in `folder`, and its `path`; or -1, with errno set.
  int Create(const std::string& folder, std::string& path);

  // Those of the whole process, which is about to end without running destructors.
  static void RemoveAll();

 private:
  std::map<std::string, Folder> folders_;
  std::vector<std::string> paths_;
  int64_t next_number_;
};

// While it lives, a signal that would end the process waits, whichever thread it reaches. That
// holds as long as there is a temporary file.
class DelayedSignals {
 public:
  DelayedSignals();
  DelayedSignals(const DelayedSignals&) = delete;
  DelayedSignals& operator=(const DelayedSignals&) = delete;
  ~DelayedSignals();

 private:
  sigset_t before_;
};

}  // namespace oarlock
