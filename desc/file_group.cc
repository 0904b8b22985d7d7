#include "desc/file_group.h"

#include <csignal>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path, std::error_code error) {
  return error ? Invalid(path, ": cannot write: ", error.message()) : absl::OkStatus();
}

// A pattern for an unused name. It is short, since the name of `path` may be as long as can be.
std::string TemporaryBeside(const fs::path& path) {
  return path.parent_path() / ".oarlock-%%%%%%%%%%%%";
}

absl::Status WriteAndFlush(const std::string& path, llvm::raw_fd_ostream& stream,
                           FileGroup::Writer write) {
  absl::Status status = InContext(write(stream), path);
  stream.flush();
  status.Update(CannotWrite(path, stream.error()));
  stream.clear_error();  // LLVM aborts on an error that is left in a stream.
  return status;
}

}  // namespace

FileGroup::~FileGroup() { Discard(); }

absl::Status FileGroup::Add(const std::string& path, Writer write) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (path == "-" || (fs::exists(old) && !fs::is_regular_file(old))) {
    llvm::raw_fd_ostream stream(path, error);
    OARLOCK_RETURN_IF_ERROR(CannotWrite(path, error));
    return WriteAndFlush(path, stream, write);
  }

  // A link stays a link: the file that it names is replaced.
  const fs::path target = fs::weakly_canonical(fs::current_path(error) / path, error);
  if (!error) fs::create_directories(target.parent_path(), error);
  OARLOCK_RETURN_IF_ERROR(CannotWrite(path, error));
  for (const Entry& entry : entries_) {
    OARLOCK_REQUIRE(entry.path != target.native() || entry.temporary.empty(), path,
                    ": two outputs would be written to this file");
  }

  int descriptor = -1;
  llvm::SmallString<128> temporary;
  OARLOCK_RETURN_IF_ERROR(CannotWrite(
      path, llvm::sys::fs::createUniqueFile(TemporaryBeside(target), descriptor, temporary)));
  llvm::sys::RemoveFileOnSignal(temporary);
  entries_.push_back({target, std::string(temporary)});
  if (fs::exists(old)) fs::permissions(entries_.back().temporary, old.permissions(), error);

  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  return WriteAndFlush(path, stream, [&](llvm::raw_ostream&) {
    absl::Status status = write(stream);
    stream.close();  // Some file systems report a full disk only now.
    return status;
  });
}

absl::Status FileGroup::Add(const std::string& path, std::string_view bytes) {
  return Add(path, [&](llvm::raw_ostream& stream) {
    stream << bytes;
    return absl::OkStatus();
  });
}

void FileGroup::Remove(const std::string& path) { entries_.insert(entries_.begin(), {path, ""}); }

absl::Status FileGroup::Commit() {
  // An interrupt waits until the files match again.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const absl::Cleanup unblock = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };

  // A second link to each old file lets us put it back if a later rename fails.
  struct Undo {
    std::string path;
    std::string link;
    bool existed;
  };
  std::vector<Undo> done;
  absl::Status status;
  std::error_code error;
  for (const Entry& entry : entries_) {
    llvm::SmallString<128> link;
    llvm::sys::fs::createUniquePath(TemporaryBeside(entry.path), link, /*MakeAbsolute=*/false);
    done.push_back({entry.path, std::string(link), fs::exists(entry.path, error)});
    fs::create_hard_link(entry.path, done.back().link, error);
    if (entry.temporary.empty()) {
      fs::remove(entry.path, error);
    } else {
      fs::rename(entry.temporary, entry.path, error);
    }
    status = CannotWrite(entry.path, error);
    if (!status.ok()) break;
  }
  for (const Undo& undo : done) {
    if (!status.ok() && undo.existed) fs::rename(undo.link, undo.path, error);
    if (!status.ok() && !undo.existed) fs::remove(undo.path, error);
    fs::remove(undo.link, error);
  }
  Discard();
  return status;
}

void FileGroup::Discard() {
  for (const Entry& entry : entries_) {
    if (entry.temporary.empty()) continue;
    std::error_code ignored;
    fs::remove(entry.temporary, ignored);
    llvm::sys::DontRemoveFileOnSignal(entry.temporary);
  }
  entries_.clear();
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  FileGroup group;
  OARLOCK_RETURN_IF_ERROR(group.Add(path, bytes));
  return group.Commit();
}

}  // namespace oarlock
