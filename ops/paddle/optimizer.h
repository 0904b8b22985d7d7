// What the ops joint_sgd, joint_momentum, joint_adam and joint_adamw have for each parameter.
#pragma once

#include <algorithm>

#include "ir/schema.h"
#include "support/raise.h"

namespace oarlock::elementwise {

inline constexpr std::string_view kPerParameterAttrs[] = {
    "coeff", "lr_ratio", "regularization_coeff", "regularization_method"};

inline bool IsPerParameter(const Schema& update, Symbol input) {
  return input == "Grad" || input == "LearningRate" ||
         std::ranges::count(update.tied, input, &SlotPair::input) > 0;
}

// Of an attribute that is a number, or a list with one for each parameter.
inline double OwnNumber(const OpView& update, std::string_view attr, int parameter) {
  const std::vector<double> numbers = update.Floats(attr);
  Require(parameter < std::ssize(numbers), attr, " needs a number for each parameter");
  return numbers[parameter];
}

// The op for lists of parameters that `op` could be an entry of; null if there is none.
const Schema* JointSchemaOf(const Op& op);

// Whether the entry `index` of a joint op has the operands and attributes of `op`, and so by
// definition its results.
bool IsEntryOfJoint(const Op& op, const Op& joint, int index);

}  // namespace oarlock::elementwise
