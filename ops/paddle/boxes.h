// What the rules of box ops share with their kernels.
#pragma once

#include <vector>

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// The distinct aspect ratios of prior_box, starting with 1.
std::vector<float> PriorRatios(const OpView& op);

}  // namespace oarlock::tensor_ops
