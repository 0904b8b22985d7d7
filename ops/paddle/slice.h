// The geometry of slice, strided_slice, set_value and their gradients.
#pragma once

#include "ops/prim/selection.h"

namespace oarlock::tensor_ops {

Selection SliceSelection(const OpView& op, Type x);

// A value of `dims`, repeated to fill the slice of `x` that set_value writes.
Selection AssignedSelection(const OpView& op, Type x, const Dims& dims);

}  // namespace oarlock::tensor_ops
