// Factors and solves one matrix, in f64. Each function returns the results of its op in their
// order, or none if the matrix has no such factors.
#pragma once

#include <cstdint>
#include <vector>

namespace oarlock::matrix {

struct Matrix {
  int64_t rows;
  int64_t columns;
  std::vector<double> elements;  // Row by row.
};
using Matrices = std::vector<Matrix>;

// These two read only the triangle that `upper` chooses.
Matrices Cholesky(const Matrix& x, bool upper);
Matrices Eigh(const Matrix& x, bool upper);
Matrices Lu(const Matrix& x, bool pivots);
Matrices Qr(const Matrix& x, bool complete);
Matrices Svd(const Matrix& x, bool complete);
Matrices Solve(const Matrix& x, const Matrix& y);
Matrices SolveTriangular(const Matrix& x, const Matrix& y, bool upper, bool transpose, bool unit);

}  // namespace oarlock::matrix
