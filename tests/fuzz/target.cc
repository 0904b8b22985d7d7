#include "tests/fuzz/target.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

namespace oarlock::fuzz {

std::map<std::string_view, Target>& Targets() {
  static auto& targets = *new std::map<std::string_view, Target>;
  return targets;
}

bool Succeeded(const absl::Status& status) {
  if (!absl::IsInternal(status) && !absl::IsAborted(status)) return status.ok();
  std::fputs(absl::StrCat("fault: ", status.message(), "\n").c_str(), stderr);
  std::abort();
}

std::string AsFile(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  OARLOCK_CHECK(ftruncate(file, 0) == 0 &&
                pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return absl::StrCat("/proc/self/fd/", file);
}

std::string InScratch(std::string_view name) {
  struct Folder {
    Folder() { OARLOCK_CHECK(!llvm::sys::fs::createUniqueDirectory("oarlock-fuzz", path)); }
    ~Folder() { std::ignore = llvm::sys::fs::remove_directories(path); }
    llvm::SmallString<128> path;
  };
  static Folder folder;
  return absl::StrCat(folder.path.c_str(), "/", name);
}

}  // namespace oarlock::fuzz
