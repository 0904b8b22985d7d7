// What unary.cc and functions.cc share.
#pragma once

#include "ir/axis_rule.h"
#include "ops/paddle/formula.h"

namespace oarlock::elementwise {

inline constexpr AxisRule kUnaryAxes = {.carried = "X Out x out",
                                        .unmoved = "ScaleTensor FactorTensor Min Max"};

// The ops of functions.cc that have a formula.
std::vector<FormulaOp> FunctionOps();

}  // namespace oarlock::elementwise
