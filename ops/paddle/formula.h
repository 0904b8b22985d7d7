// Ops that apply one formula of kernels/formulas to each element. One kernel serves them all, and
// in a fusion or a body they become steps of a chain.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op_view.h"

namespace oarlock::elementwise {

struct FormulaOp {
  std::string type;
  std::string formula;
  // Each is an input slot or an attribute. "ScaleTensor|scale" is the first if the op has it.
  std::vector<std::string> arguments;
  std::string result = "Out";
};

// From unary.cc and binary.cc. Unlike schemas, they can be asked for while the program starts.
std::span<const FormulaOp> UnaryOps();
std::span<const FormulaOp> BinaryOps();
const FormulaOp* FindFormulaOp(std::string_view type);

struct FormulaArgument {
  std::string_view slot;  // Empty for a constant.
  Dims dims;              // Aligned with the result's.
  double constant = 0;
};

struct FormulaCall {
  std::string formula;
  std::vector<FormulaArgument> arguments;
};

// What one op computes, given its attributes and operands. It must have passed its shape rule.
absl::StatusOr<FormulaCall> CallOf(const FormulaOp& kind, const OpView& op);

}  // namespace oarlock::elementwise
