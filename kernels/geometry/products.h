// The matrix products that a kernel has to compute.
#pragma once

#include <array>

#include "kernels/kernel.h"
#include "ops/paddle/matmul.h"

namespace oarlock {

// A batch of left operands against one right operand is one taller product.
MatrixProduct WithBatchAsRows(MatrixProduct product);

// A gradient is left * right, summed over the axes along which its operand was repeated.
struct GradientProduct {
  MatrixProduct product;
  Operand left;
  Operand right;
  Result out;
  Dims batch;  // Of the gradient.
};

// For X and for Y.
absl::StatusOr<std::array<GradientProduct, 2>> GradientProducts(const KernelSetup& setup);

}  // namespace oarlock
