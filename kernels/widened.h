#pragma once

#include "kernels/prepare.h"

namespace oarlock {

bool HasHalfOperand(const Op& op, const OpFacts& facts);

// Runs a host's kernel for f32 on copies of the op's half operands, and rounds its results once.
absl::StatusOr<PreparedKernel> PrepareWidened(const KernelFactory& factory, const Op& op,
                                              const OpFacts& facts,
                                              const std::function<bool(int)>& constant,
                                              DeviceContext target);

}  // namespace oarlock
