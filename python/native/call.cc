#include "python/native/call.h"

#include <cxxabi.h>
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <optional>

#include "inspect/process/child.h"
#include "python/native/convert.h"
#include "support/interrupt.h"
#include "support/mapping.h"
#include "support/raise.h"

namespace oarlock::python {
namespace {

using Clock = std::chrono::steady_clock;

// A daemon thread that wants the GIL while Python exits is unwound, which C++ would answer with an
// abort. It is left to sleep instead, as Python does itself from 3.14.
void Survive(absl::FunctionRef<void()> work) {
  try {
    work();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

class Gil {
 public:
  Gil() {
    Survive([&] { state_ = PyGILState_Ensure(); });
  }
  ~Gil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

struct Call;
thread_local Call* innermost = nullptr;

struct Call {
  explicit Call(double grace) : grace(grace), outer(std::exchange(innermost, this)) {}
  ~Call() { innermost = outer; }

  bool Interrupted() {
    const Clock::time_point now = Clock::now();
    if (!signalled && now >= next_poll) {
      next_poll = now + kInterval;
      signalled = !WithGil([] {
                     if (PyErr_CheckSignals() != 0) throw nb::python_error();
                   }).ok();
    }
    return signalled && now - next_poll + kInterval >= grace;
  }

  static constexpr std::chrono::milliseconds kInterval{50};

  const std::chrono::duration<double> grace;
  Call* const outer;
  Clock::time_point next_poll = Clock::now() + kInterval;
  bool signalled = false;
  std::optional<nb::python_error> raised;
};

nb::object Errors(const char* name) { return nb::module_::import_("oarlock._errors").attr(name); }

absl::Status Catch(absl::FunctionRef<absl::Status()> work) {
  try {
    return Catching(work);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return Internal(error.what());
  }
}

void SetError(const absl::Status& status) {
  const nb::object type = Errors(absl::IsAborted(status) ? "CheckError" : "Error");
  const std::string_view kind = absl::IsInternal(status) ? "internal error: " : "";
  PyErr_SetObject(type.ptr(), Str(absl::StrCat(kind, status.message())).ptr());
}

pid_t Fork() {
  const Gil gil;
  PyOS_BeforeFork();
  const pid_t pid = fork();
  const int error = errno;
  pid == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  errno = error;
  return pid;
}

}  // namespace

void Raise(const absl::Status& status) {
  SetError(status);
  throw nb::python_error();
}

void WithoutGil(absl::FunctionRef<absl::Status()> work, double grace) {
  Call call(grace);
  const auto interrupted = [&] { return call.Interrupted(); };
  const InterruptScope scope(interrupted);
  const BusErrorGuard guard;
  PyThreadState* thread = PyEval_SaveThread();
  const absl::Status status = Catch(work);
  Survive([&] { PyEval_RestoreThread(thread); });
  if (call.raised) throw *std::move(call.raised);
  Check(status);
}

bool Signalled() { return innermost->Interrupted() || innermost->signalled; }

absl::Status WithGil(absl::FunctionRef<void()> work) {
  const Gil gil;
  return Catch([&] {
    try {
      Survive(work);
      return absl::OkStatus();
    } catch (nb::python_error& error) {
      error.what();  // Before Python 3.12, this is what makes value() an exception.
      const nb::object trace = error.traceback();
      const absl::Status status =
          Invalid(Text(Errors("describe")(error.value(), trace.is_valid() ? trace : nb::none())));
      if (innermost && !innermost->raised) innermost->raised.emplace(std::move(error));
      return status;
    }
  });
}

SourceLine Caller() { return SourceLine(Text(Errors("caller")())); }

std::shared_ptr<const nb::object> Share(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* shared) {
            const Gil gil;
            delete shared;
          }};
}

void PrepareCalls() {
  // Any other exception passes on to the next translator.
  nb::register_exception_translator([](const std::exception_ptr& error, void*) {
    SetError(Catching([&] { std::rethrow_exception(error); }));
  });
  SetChildHooks({Fork, [] { return !CheckInterrupt().ok(); }});
  // A child of multiprocessing would wait for ever for OpenMP's threads, which it lacks.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_hard); }, nullptr, nullptr);
}

}  // namespace oarlock::python
