// What the shape rules of solvers and factorisations share with their kernels.
#pragma once

#include "ir/op_view.h"

namespace oarlock::matrix {

// Those of Y as matrices: `solve` also takes vectors, which get one column.
Dims RightSideDims(const OpView& op);
// The axes before the matrices of X, broadcast with those of Y if there is one.
Dims BatchDims(const OpView& op);

}  // namespace oarlock::matrix
