// All goes through Eigen::MatrixXd, since each further instance of a template is slow to compile.
#include "kernels/cpu/matrix/factor.h"

#include <cmath>

#include "Eigen/Cholesky"
#include "Eigen/Eigenvalues"
#include "Eigen/QR"
#include "Eigen/SVD"

namespace oarlock::matrix {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;

// Eigen stores column by column, so it sees our elements transposed.
MatrixXd From(const Matrix& x, bool transposed = false) {
  MatrixXd turned = Eigen::Map<const MatrixXd>(x.elements.data(), x.columns, x.rows);
  return transposed ? turned : turned.transpose();
}

Matrix To(const MatrixXd& x, bool transposed = false) {
  const MatrixXd turned = transposed ? x : x.transpose();
  return {turned.cols(), turned.rows(), {turned.data(), turned.data() + turned.size()}};
}

Matrix Unknown(Index rows, Index columns) { return To(MatrixXd::Constant(rows, columns, NAN)); }

// Leaves L and U in `a`, and returns the row that each was swapped with. Eigen's own LU takes only
// square matrices.
std::vector<Index> Eliminate(MatrixXd& a, bool pivots) {
  std::vector<Index> swaps;
  for (Index i = 0; i < std::min(a.rows(), a.cols()); ++i) {
    Index best = 0;
    if (pivots) a.col(i).tail(a.rows() - i).cwiseAbs().maxCoeff(&best);
    a.row(i).swap(a.row(swaps.emplace_back(i + best)));
    auto factors = a.col(i).tail(a.rows() - i - 1);
    if (a(i, i) != 0) factors /= a(i, i);
    a.bottomRightCorner(factors.size(), a.cols() - i - 1).noalias() -=
        factors * a.row(i).tail(a.cols() - i - 1);
  }
  return swaps;
}

void Substitute(MatrixXd a, MatrixXd& b, bool upper, bool unit) {
  if (unit) a.diagonal().setOnes();
  if (b.size() == 0) return;
  if (upper) return a.triangularView<Eigen::Upper>().solveInPlace(b);
  a.triangularView<Eigen::Lower>().solveInPlace(b);
}

}  // namespace

Matrices Cholesky(const Matrix& x, bool upper) {
  const Eigen::LLT<MatrixXd> factors(From(x, upper));
  return factors.info() == Eigen::Success ? Matrices{To(factors.matrixL(), upper)} : Matrices();
}

Matrices Eigh(const Matrix& x, bool upper) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(From(x, upper));
  if (solver.info() != Eigen::Success) return {Unknown(x.rows, 1), Unknown(x.rows, x.rows)};
  return {To(solver.eigenvalues()), To(solver.eigenvectors())};
}

// As in LAPACK, rows count from 1, and the last result is the first pivot that is 0, or else 0.
Matrices Lu(const Matrix& x, bool pivots) {
  MatrixXd a = From(x);
  Matrix rows{std::min(x.rows, x.columns), 1};
  for (Index row : Eliminate(a, pivots)) rows.elements.push_back(static_cast<double>(row + 1));
  Matrix zero{1, 1, {0}};
  for (Index i = rows.rows; i > 0; --i) {
    if (a(i - 1, i - 1) == 0) zero.elements[0] = static_cast<double>(i);
  }
  return {To(a), rows, zero};
}

Matrices Qr(const Matrix& x, bool complete) {
  const Index inner = complete ? x.rows : std::min(x.rows, x.columns);
  MatrixXd q = MatrixXd::Identity(x.rows, inner);
  if (x.elements.empty()) return {To(q), x};
  const Eigen::HouseholderQR<MatrixXd> factors(From(x));
  factors.householderQ().applyThisOnTheLeft(q);
  return {To(q), To(factors.matrixQR().topRows(inner).triangularView<Eigen::Upper>())};
}

Matrices Svd(const Matrix& x, bool complete) {
  const Index least = std::min(x.rows, x.columns);
  const Index left = complete ? x.rows : least;
  const Index right = complete ? x.columns : least;
  if (x.elements.empty())
    return {To(MatrixXd::Identity(x.rows, left)), x, To(MatrixXd::Identity(right, x.columns))};
  // Q reduces the matrix, or its transpose if that is taller, to a square one.
  const bool wide = x.columns > x.rows;
  const Matrices qr = Qr(wide ? To(From(x), true) : x, complete);
  constexpr int kOptions =
      int{Eigen::NoQRPreconditioner} | Eigen::ComputeFullU | Eigen::ComputeFullV;
  const Eigen::JacobiSVD<MatrixXd, kOptions> square(MatrixXd(From(qr[1]).topRows(least)));
  if (square.info() != Eigen::Success)
    return {Unknown(x.rows, left), Unknown(least, 1), Unknown(right, x.columns)};
  MatrixXd tall = From(qr[0]);
  tall.leftCols(least) = MatrixXd(tall.leftCols(least)) * square.matrixU();
  return {To(wide ? square.matrixV() : tall), To(square.singularValues()),
          To(wide ? tall : square.matrixV(), true)};
}

Matrices Solve(const Matrix& x, const Matrix& y) {
  MatrixXd a = From(x);
  MatrixXd b = From(y);
  for (Index i = 0; const Index row : Eliminate(a, true)) b.row(i++).swap(b.row(row));
  if ((a.diagonal().array() == 0).any()) return {};
  Substitute(a, b, false, true);
  Substitute(a, b, true, false);
  return {To(b)};
}

Matrices SolveTriangular(const Matrix& x, const Matrix& y, bool upper, bool transpose, bool unit) {
  MatrixXd b = From(y);
  Substitute(From(x, transpose), b, upper != transpose, unit);
  return {To(b)};
}

}  // namespace oarlock::matrix
