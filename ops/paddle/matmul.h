// Every matrix product of Paddle's, as one batched product.
#pragma once

#include "ir/op_view.h"

namespace oarlock {

// alpha * x[m, k] * y[k, n] for each element of a batch. A transposed operand is stored with its
// two axes swapped. The three batches have one rank, and an operand's has 1 where it is repeated.
struct MatrixProduct {
  Dims x_batch;
  Dims y_batch;
  Dims batch;
  Dim m = 1;
  Dim n = 1;
  Dim k = 1;
  bool transpose_x = false;
  bool transpose_y = false;
  double alpha = 1;
  Dims result;  // As the op gives it.
};

// Of matmul_v2, matmul, mul, bmm, their gradients, and fc.
absl::StatusOr<MatrixProduct> MatrixProductOf(const OpView& op);

// `matmul` can split its operands into heads, but only in some builds of Paddle.
absl::Status RefuseHeads(const OpView& op);

}  // namespace oarlock
