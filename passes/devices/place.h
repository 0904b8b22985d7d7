#pragma once

#include <functional>
#include <string_view>

#include "passes/pass.h"

namespace oarlock {

// What the executor and a back end tell the pass, which knows no kernel.
struct DeviceFacts {
  std::string_view name;
  std::function<bool(const Op&, const OpFacts&)> takes;
  // Whether the executor runs the op itself, on the host.
  std::function<bool(const Op&)> is_builtin;
};

// Defines place-on-NAME.
void DefinePlacingPass(DeviceFacts device);

// Whether its operands and results have at most kMaxKnownElements, as in shape arithmetic.
bool IsSmall(const Op& op);

}  // namespace oarlock
