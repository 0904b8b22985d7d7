#include "desc/temporary_files.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <mutex>
#include <random>
#include <set>

#include "absl/strings/numbers.h"
#include "llvm/Support/FileSystem.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

// A name is this and a number, with which its writer marks the folder. It is short, since the name
// of the file that it replaces may be as long as can be.
constexpr std::string_view kPrefix = ".oarlock-";
constexpr size_t kDigits = 12;

constexpr int kEndingSignals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE,
                                  SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};

// The signal handler takes the mutex too. That is safe, since every holder has blocked signals.
struct Registry {
  std::mutex mutex;
  std::set<std::string> paths;
};

Registry& Live() {
  static Registry* registry = [] {
    // A child does not own its parent's files, and lacks the thread that may hold the mutex.
    pthread_atfork(nullptr, nullptr, [] { new (&Live()) Registry; });
    return new Registry;
  }();
  return *registry;
}

void RemoveAndEnd(int signal) {
  Live().mutex.lock();  // For good, so that no rename starts.
  for (const std::string& path : Live().paths) unlink(path.c_str());
  std::signal(signal, SIG_DFL);
  raise(signal);
}

// Only for the signals that have the handler `from`, so one that the host handles or ignores is
// left alone.
void ChangeHandlers(void (*from)(int), void (*to)(int)) {
  for (const int signal : kEndingSignals) {
    struct sigaction action = {};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != from) continue;
    action = {};
    action.sa_handler = to;
    sigfillset(&action.sa_mask);
    sigaction(signal, &action, nullptr);
  }
}

void RemoveAbandoned(const std::string& path, const Folder& folder, bool has_marks) {
  std::error_code error;
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(24);
  // The marks of another machine cannot be seen.
  const bool sees_all = has_marks && llvm::sys::fs::is_local(path);
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    int64_t number = 0;
    if (!name.starts_with(kPrefix) || name.size() != kPrefix.size() + kDigits ||
        !absl::SimpleHexAtoi(name.substr(kPrefix.size()), &number)) {
      continue;
    }
    if (!folder.OthersHaveMarked(number) && (sees_all || entry->last_write_time(error) < long_ago))
      unlink(entry->path().c_str());
  }
}

int64_t RandomNumber() {
  std::random_device random;
  return std::uniform_int_distribution<int64_t>(FolderLock::kFirstFreeMark,
                                                int64_t{1} << (4 * kDigits - 1))(random);
}

}  // namespace

TemporaryFiles::TemporaryFiles() : next_number_(RandomNumber()) {}

TemporaryFiles::~TemporaryFiles() {
  if (paths_.empty()) return;
  const DelayedSignals delayed;
  for (const std::string& path : paths_) {
    unlink(path.c_str());
    Live().paths.erase(path);
  }
  if (Live().paths.empty()) ChangeHandlers(RemoveAndEnd, SIG_DFL);
}

int TemporaryFiles::Create(const std::string& folder, std::string& path) {
  const int64_t number = next_number_++;
  const auto [opened, first] = folders_.try_emplace(folder, folder);
  const bool marked = opened->second.Mark(number);
  if (first) RemoveAbandoned(folder, opened->second, marked);
  path = absl::StrCat(folder, "/", kPrefix, absl::Hex(number, absl::kZeroPad12));

  const DelayedSignals delayed;
  if (Live().paths.empty()) ChangeHandlers(SIG_DFL, RemoveAndEnd);
  Live().paths.insert(paths_.emplace_back(path));
  return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

void TemporaryFiles::RemoveAll() {
  const DelayedSignals delayed;
  for (const std::string& path : Live().paths) unlink(path.c_str());
}

DelayedSignals::DelayedSignals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
  Live().mutex.lock();
}

DelayedSignals::~DelayedSignals() {
  Live().mutex.unlock();
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

}  // namespace oarlock
