// Passes that a host such as Python defines at run time. They stay out of the registry, which other
// threads may be reading, and in which a name could not be defined twice.
#pragma once

#include <span>

#include "ir/user_ops.h"
#include "passes/pass.h"

namespace oarlock {

// While it lives, FindPass and AllPasses also know these passes on this thread, and in its forks.
// An entry without a name brings a user's op.
class GuestPasses {
 public:
  explicit GuestPasses(std::span<const Pass> passes);
  GuestPasses(const GuestPasses&) = delete;
  GuestPasses& operator=(const GuestPasses&) = delete;
  ~GuestPasses();

 private:
  std::span<const Pass> outer_;
  GuestOps ops_;
};

// For a rule or a pass that has raised. Bisect then names the op at hand, if there is one, and does
// not take the error for a refusal of bad input.
inline void AnnounceFailure(const Rewriter& rewriter) { rewriter.Announce(Symbol(), nullptr); }

}  // namespace oarlock
