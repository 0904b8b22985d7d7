// The geometry of ops that join tensors or take one apart.
#pragma once

#include "ops/prim/selection.h"

namespace oarlock::tensor_ops {

// Where each part lies in the whole, for concat, stack, split, unstack, unbind and their gradients.
// The op has passed its shape rule with static types.
std::vector<Selection> PartSelections(const OpView& op, Type whole);

}  // namespace oarlock::tensor_ops
