#include "desc/file_group.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "desc/input_files.h"
#include "desc/links.h"
#include "desc/mapped_file.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/Support/xxhash.h"
#include "support/interrupt.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path, std::error_code error) {
  return error ? Invalid(path, ": cannot write: ", error.message()) : absl::OkStatus();
}

absl::Status CannotWrite(const std::string& path) {
  return CannotWrite(path, {errno, std::generic_category()});
}

// A link counts, wherever it leads.
bool Exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::string ParentOf(const std::string& path) { return fs::path(path).parent_path(); }

// A new folder must survive a loss of power, as its files do.
std::error_code MakeFolder(const std::string& path) {
  if (Exists(path) || path == ParentOf(path)) return {};
  std::error_code error = MakeFolder(ParentOf(path));
  if (!error && fs::create_directory(path, error)) Folder(ParentOf(path)).Sync();
  return error;
}

absl::Status WriteAndFlush(const std::string& path, llvm::raw_fd_ostream& stream,
                           FileGroup::Writer write) {
  absl::Status status = InContext(write(stream), path);
  stream.flush();
  status.Update(CannotWrite(path, stream.error()));
  stream.clear_error();  // LLVM aborts on an error that is left in a stream.
  return status;
}

void KeepOwnerAndMode(const std::string& path, int descriptor) {
  struct stat old = {};
  if (stat(path.c_str(), &old) != 0) return;
  // Only root may give a file away, but a member of its group may keep the group.
  if (fchown(descriptor, old.st_uid, old.st_gid) != 0)
    std::ignore = fchown(descriptor, -1, old.st_gid);
  fchmod(descriptor, old.st_mode & ALLPERMS);
}

}  // namespace

std::string FileGroup::TargetOf(const std::string& path, Role role) const {
  const std::vector<std::string> chain = LinkChain(path);
  return role == Role::kCompanion && !program_is_link_ ? chain.front() : chain.back();
}

absl::Status FileGroup::Add(const std::string& path, Writer write, Role role,
                            const std::string& root) {
  if (IsStream(path)) {
    std::error_code error;
    llvm::raw_fd_ostream stream(path, error);
    OARLOCK_RETURN_IF_ERROR(CannotWrite(path, error));
    return WriteAndFlush(path, stream, write);
  }
  const std::string given = LinkChain(path).front();
  const std::string target = TargetOf(path, role);
  program_is_link_ |= role == Role::kProgram && target != given;
  OARLOCK_REQUIRE(!entries_.contains(target) || entries_[target].temporary.empty(), path,
                  ": two outputs would be written to this file");
  OARLOCK_RETURN_IF_ERROR(CannotWrite(path, MakeFolder(ParentOf(target))));

  const std::string top = root.empty() ? "" : ParentOf(RealPath(root + "/x"));
  const bool under_root = !top.empty() && target.starts_with(top + "/");
  const std::string folder = under_root ? top : ParentOf(target);
  folders_.insert({folder, under_root ? top : ParentOf(given)});
  int descriptor = -1;
  {
    FolderLock lock;
    OARLOCK_RETURN_IF_ERROR(lock.TakeToRead(path));
    if (role != Role::kCompanion) OARLOCK_RETURN_IF_ERROR(CheckWritable(path));
    std::string temporary;
    descriptor = temporaries_.Create(folder, temporary);
    if (descriptor < 0) return CannotWrite(path);
    entries_[target] = {path, temporary, role};
    KeepOwnerAndMode(path, descriptor);
  }

  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/true);
  OARLOCK_RETURN_IF_ERROR(WriteAndFlush(path, stream, write));
  // Or a loss of power could leave the new name without its contents. Some file systems also report
  // a full disk only here.
  if (llvm::sys::RetryAfterSignal(-1, fsync, descriptor) != 0 && errno != EINVAL)
    return CannotWrite(path);
  return WriteAndFlush(path, stream, [&](llvm::raw_ostream&) {
    stream.close();
    return absl::OkStatus();
  });
}

absl::Status FileGroup::Add(const std::string& path, std::string_view bytes, Role role) {
  const auto write = [&](llvm::raw_ostream& stream) {
    stream << bytes;
    return absl::OkStatus();
  };
  return Add(path, write, role);
}

void FileGroup::Remove(const std::string& path) {
  entries_.try_emplace(TargetOf(path, Role::kCompanion), Entry{path});
}

std::string FileGroup::SetAside(const std::string& path) {
  const std::string target = LinkChain(path).front();
  std::string suffix = ".old";
  for (int count = 2; Exists(target + suffix); ++count) suffix = absl::StrCat(".old", count);
  entries_[target] = {.name = path, .kept_as = target + suffix};
  return path + suffix;
}

void FileGroup::MayReplace(const std::string& input) { replaceable_.insert(RealPath(input)); }

void FileGroup::BeforeCommit(std::function<absl::Status()> check) {
  checks_.push_back(std::move(check));
}

std::string FileGroup::Future(const std::string& path) const {
  for (const std::string& step : LinkChain(path)) {
    if (const auto found = entries_.find(step); found != entries_.end())
      return found->second.temporary;
  }
  return path;
}

std::vector<std::string> FileGroup::ChangedPaths() const {
  const auto paths = llvm::make_first_range(entries_);
  return {paths.begin(), paths.end()};
}

absl::Status FileGroup::Prepare(FolderLock& lock) {
  const std::shared_ptr<InputFiles> inputs = CurrentInputs();
  OARLOCK_RETURN_IF_ERROR(inputs->CheckUnchanged());
  OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
  OARLOCK_RETURN_IF_ERROR(lock.Take(folders_, FolderLock::kRename));
  std::erase_if(entries_, [](const auto& pair) {
    const auto& [target, entry] = pair;
    if (entry.temporary.empty()) return !Exists(target);
    return entry.role == Role::kCompanion && HaveSameBytes({&target, 1}, {&entry.temporary, 1});
  });
  for (const auto& check : checks_) OARLOCK_RETURN_IF_ERROR(check());
  for (const auto& [target, entry] : entries_) {
    if (target != RealPath(target)) continue;  // Only a link goes.
    OARLOCK_RETURN_IF_ERROR(CheckWritable(entry.name));
    const absl::Status no_input = CheckNotAnInput(entry.name);
    if (!no_input.ok() && !replaceable_.contains(target) &&
        !HaveSameBytes({&target, 1}, {&entry.temporary, 1})) {
      return no_input;
    }
  }
  return absl::OkStatus();
}

absl::Status FileGroup::Rename() const {
  std::vector<std::string> order = ChangedPaths();
  std::ranges::stable_partition(
      order, [&](const std::string& target) { return entries_.at(target).role != Role::kProgram; });
  const auto backup_of = [&](const std::string& target) {
    const std::string& kept_as = entries_.at(target).kept_as;
    return kept_as.empty() ? BackupOf(target) : kept_as;
  };
  std::set<std::string> backed_up;
  std::set<std::string> placed;
  const auto replace = [&] {
    for (const std::string& target : llvm::reverse(order)) {
      const Entry& entry = entries_.at(target);
      const bool alone = order.size() == 1 && !entry.temporary.empty();
      struct stat old = {};
      if (alone || lstat(target.c_str(), &old) != 0 || S_ISDIR(old.st_mode)) continue;
      const std::string backup = backup_of(target);
      // With a second link, the name is never without a file. Not every file system has links.
      const bool stays = entry.role != Role::kProgram && !entry.temporary.empty();
      unlink(backup.c_str());
      if ((!stays || link(target.c_str(), backup.c_str()) != 0) &&
          rename(target.c_str(), backup.c_str()) != 0) {
        return CannotWrite(entry.name);
      }
      backed_up.insert(target);
    }
    for (const std::string& target : order) {
      const Entry& entry = entries_.at(target);
      if (entry.temporary.empty()) continue;
      if (rename(entry.temporary.c_str(), target.c_str()) != 0) return CannotWrite(entry.name);
      placed.insert(target);
    }
    return absl::OkStatus();
  };

  const absl::Status status = replace();
  if (status.ok()) return status;
  for (const std::string& target : order) {
    if (backed_up.contains(target)) {
      const std::string backup = backup_of(target);
      // Where both are links to one file, rename leaves both.
      if (rename(backup.c_str(), target.c_str()) == 0) unlink(backup.c_str());
    } else if (placed.contains(target)) {
      unlink(target.c_str());
    }
  }
  return status;
}

absl::Status FileGroup::Rehearse() {
  FolderLock lock;
  return Prepare(lock);
}

absl::Status FileGroup::Commit() {
  {
    const std::vector<std::string> targets = ChangedPaths();
    FolderLock lock;
    OARLOCK_RETURN_IF_ERROR(Prepare(lock));
    const DelayedSignals delayed;
    OARLOCK_RETURN_IF_ERROR(Rename());
    for (const std::string& target : targets) unlink(BackupOf(target).c_str());
  }
  std::set<std::string> renamed_in;
  for (const auto& [target, entry] : entries_) renamed_in.insert(ParentOf(target));
  for (const std::string& folder : renamed_in) Folder(folder).Sync();
  return absl::OkStatus();
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  FileGroup group;
  OARLOCK_RETURN_IF_ERROR(group.Add(path, bytes));
  return group.Commit();
}

bool IsStream(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return path == "-" || (fs::exists(status) && !fs::is_regular_file(status));
}

absl::Status CheckWritable(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0)
    return errno == ENOENT ? absl::OkStatus() : CannotWrite(path);
  if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) return CannotWrite(path);
  // Root may write anything, but means the same by a read-only file.
  OARLOCK_REQUIRE(status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH), path,
                  ": cannot write: the file is read-only; choose another name, or use chmod u+w");
  return absl::OkStatus();
}

absl::Status CheckNotAnInput(const std::string& path) {
  if (!CurrentInputs()->Has(path)) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      path, ": this is an input, which the output would replace; choose another name"));
}

std::string BackupOf(const std::string& path) {
  constexpr size_t kLongName = 200;
  std::string name = fs::path(path).filename();
  if (name.size() > kLongName) name = absl::StrCat(absl::Hex(llvm::xxh3_64bits(name)));
  return fs::path(path).replace_filename(".oarlock-old-" + name);
}

}  // namespace oarlock
