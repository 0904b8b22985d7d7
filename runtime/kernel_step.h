#pragma once

#include <memory>

#include "runtime/machine.h"
#include "runtime/prepare.h"

namespace oarlock {

// With no kernel in `prepared`, it prepares one for each set of operand types that it meets.
std::unique_ptr<Step> MakeKernelStep(const Op& op, Machine& machine, PreparedKernel prepared);

}  // namespace oarlock
