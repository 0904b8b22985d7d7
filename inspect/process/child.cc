#include "inspect/process/child.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <list>
#include <thread>

#include "absl/strings/ascii.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"
#include "support/threads.h"

namespace oarlock {
namespace {

ChildHooks& Hooks() {
  static auto& hooks = *new ChildHooks;
  return hooks;
}

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Memory that both processes see.
class Mailbox final : public Parent {
 public:
  void Note(std::string_view note) override {
    // The other slot stays whole if the child is killed meanwhile.
    Slot& slot = slots_[1 - current_];
    slot.size = note.copy(slot.text, sizeof(slot.text));
    slot.time = Now();
    current_ = 1 - current_;
  }
  void SetTimeLimit(double seconds) override { deadline_ = seconds > 0 ? Now() + seconds : 0; }

  std::string note() const { return {slots_[current_].text, slots_[current_].size}; }
  double note_time() const { return slots_[current_].time; }
  bool late() const {
    const double deadline = deadline_;
    return deadline > 0 && Now() > deadline;
  }

  std::atomic<bool> returned = false;

 private:
  struct Slot {
    size_t size = 0;
    double time = Now();
    char text[16384];
  };
  Slot slots_[2];
  std::atomic<int> current_ = 0;
  std::atomic<double> deadline_ = 0;
};

std::string Contents(int file) {
  const auto buffer = llvm::MemoryBuffer::getOpenFile(file, "", /*FileSize=*/-1, false);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

// Its output goes to files in memory, since a pipe would be held open by children that other
// threads start, and would have to be drained.
class Child {
 public:
  explicit Child(size_t index) : index_(index) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (pid_ > 0) Kill();
    if (mailbox_) munmap(mailbox_, sizeof(Mailbox));
    for (const int file : {value_, log_}) {
      if (file >= 0) close(file);
    }
  }

  size_t index() const { return index_; }

  absl::Status Start(absl::FunctionRef<std::string(size_t, Parent&)> job, double time_limit) {
    const auto failure = [] { return absl::ErrnoToStatus(errno, "cannot start a process"); };
    value_ = memfd_create("value", MFD_CLOEXEC);
    log_ = memfd_create("log", MFD_CLOEXEC);
    if (value_ < 0 || log_ < 0) return failure();
    void* shared =
        mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return failure();
    mailbox_ = new (shared) Mailbox;
    mailbox_->SetTimeLimit(time_limit);
    pid_ = Hooks().fork ? Hooks().fork() : fork();
    if (pid_ == 0) Work(job);
    return pid_ < 0 ? failure() : absl::OkStatus();
  }

  // Nothing while it runs.
  std::optional<ChildResult> Poll() {
    int status = 0;
    const bool running = waitpid(pid_, &status, WNOHANG) == 0;
    if (running && !mailbox_->late()) return std::nullopt;
    if (running) Kill();
    pid_ = -1;
    ChildResult result{.note = mailbox_->note(),
                       .seconds = Now() - start_,
                       .seconds_to_note = mailbox_->note_time() - start_};
    if (mailbox_->returned) {
      result.value = Contents(value_);
    } else if (running) {
      result.end = ChildResult::kTimedOut;
    } else {
      result.end = ChildResult::kCrashed;
      result.value = Obituary(status);
    }
    return result;
  }

 private:
  [[noreturn]] void Work(absl::FunctionRef<std::string(size_t, Parent&)> job) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM})
      std::signal(signal, SIG_DFL);
    std::signal(SIGINT, SIG_IGN);  // Ctrl-C is for the parent, and must not look like a crash.
    dup2(log_, STDOUT_FILENO);
    dup2(log_, STDERR_FILENO);
    Hooks().interrupted = nullptr;
    const ThreadScope one(1);
    // Nothing may unwind into the caller's frames, nor run its destructors.
    try {
      llvm::raw_fd_ostream out(value_, /*shouldClose=*/false, /*unbuffered=*/true);
      out << job(index_, *mailbox_);
      mailbox_->returned = !out.has_error();
      std::_Exit(0);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "\nuncaught exception: %s\n", error.what());
    } catch (...) {
      std::fputs("\nuncaught exception\n", stderr);
    }
    std::abort();
  }

  void Kill() const {
    kill(pid_, SIGKILL);
    while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  std::string Obituary(int status) const {
    constexpr size_t kLongestLine = 400;
    const std::string log(absl::StripTrailingAsciiWhitespace(Contents(log_)));
    const std::string line = log.substr(log.rfind('\n') + 1, kLongestLine);
    return absl::StrCat(WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                            : absl::StrCat("exit status ", WEXITSTATUS(status)),
                        line.empty() ? "" : absl::StrCat(" (", line, ")"));
  }

  const size_t index_;
  const double start_ = Now();
  pid_t pid_ = -1;
  int value_ = -1;
  int log_ = -1;
  Mailbox* mailbox_ = nullptr;
};

}  // namespace

void SetChildHooks(ChildHooks hooks) { Hooks() = std::move(hooks); }

absl::Status RunInChildren(size_t count, size_t at_once, double time_limit,
                           absl::FunctionRef<std::string(size_t, Parent&)> job,
                           absl::FunctionRef<void(size_t, ChildResult)> done) {
  constexpr std::chrono::microseconds kShortestNap(200);
  constexpr std::chrono::microseconds kLongestNap(10'000);
  std::list<Child> running;
  std::chrono::microseconds nap = kShortestNap;
  for (size_t next = 0; next < count || !running.empty();) {
    while (next < count && running.size() < std::max<size_t>(at_once, 1)) {
      OARLOCK_RETURN_IF_ERROR(running.emplace_back(next++).Start(job, time_limit));
      nap = kShortestNap;
    }
    std::this_thread::sleep_for(nap);
    nap = std::min(nap + nap / 4, kLongestNap);
    if (Hooks().interrupted && Hooks().interrupted()) return absl::CancelledError("interrupted");
    running.remove_if([&](Child& child) {
      std::optional<ChildResult> result = child.Poll();
      if (!result) return false;
      done(child.index(), *std::move(result));
      return true;
    });
  }
  return absl::OkStatus();
}

absl::StatusOr<ChildResult> RunInChild(absl::FunctionRef<std::string(Parent&)> job,
                                       double time_limit) {
  ChildResult only;
  OARLOCK_RETURN_IF_ERROR(RunInChildren(
      1, 1, time_limit, [&](size_t, Parent& parent) { return job(parent); },
      [&](size_t, ChildResult result) { only = std::move(result); }));
  return only;
}

}  // namespace oarlock
