// The geometry of ops that pad a tensor.
#pragma once

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// For pad, pad2d and pad3d: the elements added before and after each axis, in pairs. Unknown ones
// are symbols. Raises if they do not fit the rank.
Dims Paddings(const OpView& op, int rank);
std::string_view PadMode(const OpView& op);

}  // namespace oarlock::tensor_ops
