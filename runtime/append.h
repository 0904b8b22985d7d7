// Tensors that grow in place (Sharing::kAppend).
#pragma once

#include <memory>

#include "runtime/machine.h"

namespace oarlock {

// For a concat. It leaves to `otherwise` what is unusual, such as sequences, and what is wrong.
std::unique_ptr<Step> MakeAppendStep(const Op& op, Machine& machine,
                                     std::unique_ptr<Step> otherwise);

}  // namespace oarlock
