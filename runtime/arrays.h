// The built-in ops on tensor arrays. Each binds an op to a machine and returns what runs it.
#pragma once

#include <functional>

#include "runtime/machine.h"

namespace oarlock {

std::function<absl::Status()> WriteToArray(const Op& op, Machine& machine);
std::function<absl::Status()> ReadFromArray(const Op& op, Machine& machine);
std::function<absl::Status()> ArrayLength(const Op& op, Machine& machine);
std::function<absl::Status()> ArrayToTensor(const Op& op, Machine& machine);
std::function<absl::Status()> ArrayToTensorGrad(const Op& op, Machine& machine);

}  // namespace oarlock
