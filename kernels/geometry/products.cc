#include "kernels/geometry/products.h"

namespace oarlock {
namespace {

// A batch of matrices as a factor in a product.
struct Factor {
  Operand operand;
  Dims batch;
  int64_t rows;
  int64_t columns;
  bool stored_transposed;

  Factor Transposed() const { return {operand, batch, columns, rows, !stored_transposed}; }
};

GradientProduct GradientOf(const MatrixProduct& forward, const Factor& target, Factor left,
                           Factor right, const Result& out) {
  if (target.stored_transposed) left = std::exchange(right, left.Transposed()).Transposed();
  return {{left.batch, right.batch, forward.batch, left.rows, right.columns, left.columns,
           left.stored_transposed, right.stored_transposed, forward.alpha},
          left.operand,
          right.operand,
          out,
          target.batch};
}

}  // namespace

MatrixProduct WithBatchAsRows(MatrixProduct product) {
  if (Product(product.y_batch) == 1 && (!product.transpose_x || Product(product.batch) == 1)) {
    product.m *= Product(product.batch);
    product.x_batch = product.y_batch = product.batch = {};
  }
  return product;
}

absl::StatusOr<std::array<GradientProduct, 2>> GradientProducts(const KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(MatrixProduct p, MatrixProductOf(setup));
  p = WithBatchAsRows(p);
  const Factor x = {setup.In("X"), p.x_batch, p.m, p.k, p.transpose_x};
  const Factor y = {setup.In("Y"), p.y_batch, p.k, p.n, p.transpose_y};
  const Factor grad = {setup.In("Out@GRAD"), p.batch, p.m, p.n, false};
  return std::array{GradientOf(p, x, grad, y.Transposed(), setup.Out("X@GRAD")),
                    GradientOf(p, y, x.Transposed(), grad, setup.Out("Y@GRAD"))};
}

}  // namespace oarlock
