#include "support/interrupt.h"

namespace oarlock {
namespace {

thread_local const InterruptScope* innermost = nullptr;

}  // namespace

InterruptScope::InterruptScope(absl::FunctionRef<bool()> interrupted)
    : interrupted_(interrupted), outer_(std::exchange(innermost, this)) {}

InterruptScope::~InterruptScope() { innermost = outer_; }

absl::Status CheckInterrupt() {
  return innermost && innermost->interrupted_() ? absl::CancelledError("interrupted")
                                                : absl::OkStatus();
}

}  // namespace oarlock
