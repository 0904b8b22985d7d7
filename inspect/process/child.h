// Runs work in child processes, so that a crash or a hang costs only that work.
//
// A child is a fork without an exec: it has every pass that was linked or registered at run time,
// and the caller's memory. It runs kernels on one thread, since OpenMP's do not survive a fork.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "support/status.h"

namespace oarlock {

// For a host with a runtime of its own, such as Python. Each may be empty.
struct ChildHooks {
  // In place of fork(). Python's takes the GIL, and calls PyOS_BeforeFork and PyOS_AfterFork_*.
  std::function<pid_t()> fork;
  // Polled while waiting. If it gives true, the children are killed and the status is kCancelled.
  std::function<bool()> interrupted;
};
void SetChildHooks(ChildHooks hooks);  // Once, before any child is started.

// What a job can tell its parent while it runs.
class Parent {
 public:
  // The last note outlives a crash. One of more than 16 KiB is cut.
  virtual void Note(std::string_view note) = 0;
  // From now, in place of the earlier limit. 0 is none.
  virtual void SetTimeLimit(double seconds) = 0;

 protected:
  ~Parent() = default;
};

struct ChildResult {
  enum End : uint8_t { kReturned, kCrashed, kTimedOut };

  End end = kReturned;
  std::string value;  // What the job returned, or else how it ended: "Segmentation fault".
  std::string note;
  double seconds = 0;
  double seconds_to_note = 0;
};

// What a child prints is dropped, except that its last line explains a crash. A time limit of 0 is
// none. An error means that no child could be started, or an interruption.
absl::StatusOr<ChildResult> RunInChild(absl::FunctionRef<std::string(Parent&)> job,
                                       double time_limit);

// Jobs 0 to `count` - 1, at most `at_once` at a time. `done` is called here, as each one ends.
absl::Status RunInChildren(size_t count, size_t at_once, double time_limit,
                           absl::FunctionRef<std::string(size_t, Parent&)> job,
                           absl::FunctionRef<void(size_t, ChildResult)> done);

}  // namespace oarlock
