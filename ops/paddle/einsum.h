// The equation of an einsum, as its shape rule and its kernel read it.
#pragma once

#include <map>
#include <vector>

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// A label for each axis: its letter, or for the axes of an ellipsis -1, -2 and so on from the last.
using Labels = std::vector<int>;

struct Equation {
  std::vector<Labels> operands;
  Labels result;
  std::map<int, Dim> lengths;  // An axis of length 1 is repeated to that of its label.
};

absl::StatusOr<Equation> ReadEquation(const OpView& op, std::string_view slot);

}  // namespace oarlock::tensor_ops
