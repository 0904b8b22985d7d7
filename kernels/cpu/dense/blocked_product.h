// A product of two large matrices, neither of which is constant.
#pragma once

#include "kernels/cpu/dense/onednn.h"

namespace oarlock {

// Packs a block of `y` at a time, and passes the rows of `x` over it while it is in the cache.
// It takes no batch, no `alpha` and no empty matrix.
Routine BlockedProduct(const MatrixProduct& p);

}  // namespace oarlock
