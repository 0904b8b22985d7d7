#pragma once

#include <deque>
#include <memory>

#include "runtime/compile.h"
#include "runtime/machine.h"
#include "runtime/session.h"

namespace oarlock {

// Binds the ops of the top block, and so of all regions, but for its yield. Takes the kernels out
// of `compiled`. If `times` is given, each op adds its time to an entry there.
absl::StatusOr<std::unique_ptr<Step>> BindTopBlock(Compiled& compiled, Machine& machine,
                                                   std::deque<OpTime>* times);

}  // namespace oarlock
