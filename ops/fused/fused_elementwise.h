// `fused_elementwise` applies formulas of kernels/formulas one after another, in one loop in f32.
// Its attribute `steps` has a string for each, and the last gives Out:
//
//   ["add(A, B@1)", "hard_sigmoid(%0, 0.2, 0.5)", "mul(%0, %1)"]
//
// A letter is an input slot, which is broadcast from the axis after `@`, or else as in NumPy.
// `%0` is the result of the first step.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/op_view.h"

namespace oarlock::elementwise {

// Each letter is a slot, so that each operand has a pair with Out for running in place.
inline constexpr std::string_view kFusedSlots = "ABCDEFGH";

struct FusedArgument {
  std::string_view slot;  // If not empty, an operand.
  int64_t axis = -1;
  int step = -1;  // If not negative, an earlier step.
  float constant = 0;
};

struct FusedStep {
  std::string formula;
  std::vector<FusedArgument> arguments;
};

std::string FormatStep(const FusedStep& step);
// Checks that the operands and earlier steps exist.
absl::StatusOr<std::vector<FusedStep>> StepsOf(const OpView& op);

}  // namespace oarlock::elementwise
