// Lets a host such as Python end long work. The command needs none of this: a signal ends it.
#pragma once

#include "absl/functional/function_ref.h"
#include "support/status.h"

namespace oarlock {

// While it lives, CheckInterrupt asks `interrupted` on this thread.
class InterruptScope {
 public:
  explicit InterruptScope(absl::FunctionRef<bool()> interrupted);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  // What the scope around this one answers, for `interrupted` to heed.
  bool OuterInterrupted() const { return outer_ && outer_->interrupted_(); }

 private:
  friend absl::Status CheckInterrupt();
  absl::FunctionRef<bool()> interrupted_;
  const InterruptScope* outer_;
};

// kCancelled if the work should end. Cheap enough to call for each op.
absl::Status CheckInterrupt();

}  // namespace oarlock
