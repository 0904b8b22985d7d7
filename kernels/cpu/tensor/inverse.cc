// Matrix inversion by Gauss-Jordan elimination with partial pivoting, in f64.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {
namespace {

// Turns n rows of [A | I] into [I | inverse of A]. False if A is singular.
bool Eliminate(double* rows, int64_t n) {
  const auto row = [&](int64_t i) { return rows + 2 * n * i; };
  for (int64_t column = 0; column < n; ++column) {
    int64_t best = column;
    for (int64_t i = column + 1; i < n; ++i) {
      if (std::abs(row(i)[column]) > std::abs(row(best)[column])) best = i;
    }
    const double pivot = row(best)[column];
    if (pivot == 0) return false;
    if (best != column) std::swap_ranges(row(best), row(best + 1), row(column));
    for (int64_t j = 0; j < 2 * n; ++j) row(column)[j] /= pivot;
    for (int64_t i = 0; i < n; ++i) {
      if (i == column) continue;
      const double factor = row(i)[column];
      for (int64_t j = 0; j < 2 * n; ++j) row(i)[j] -= factor * row(column)[j];
    }
  }
  return true;
}

absl::StatusOr<Kernel> PrepareInverse(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In("Input");
  const int64_t n = x.type.dim(-1);
  const int64_t workspace = setup.ReserveWorkspace(2 * n * n * sizeof(double));
  return ForFloats(x.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) -> absl::Status {
      double* rows = args.workspace<double>(workspace);
      for (int64_t start = 0; start < x.type.size(); start += n * n) {
        for (int64_t i = 0; i < n; ++i) {
          std::copy_n(args.In<T>(x) + start + i * n, n, rows + 2 * n * i);
          for (int64_t j = 0; j < n; ++j) rows[2 * n * i + n + j] = i == j;
        }
        OARLOCK_REQUIRE(Eliminate(rows, n), "matrix ", start / (n * n), " is singular");
        for (int64_t i = 0; i < n; ++i) {
          std::copy_n(rows + 2 * n * i + n, n, args.Out<T>(out) + start + i * n);
        }
      }
      return absl::OkStatus();
    });
  });
}

// With the inverse Y and its gradient G, it is -Y' G Y'.
absl::StatusOr<Kernel> PrepareInverseGrad(KernelSetup& setup, const Result& x_grad) {
  const Operand inverse = setup.In("Output");
  const Operand out_grad = setup.In("Output@GRAD");
  const int64_t n = inverse.type.dim(-1);
  const int64_t workspace = setup.ReserveWorkspace(n * sizeof(double));
  return ForFloats(inverse.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      double* row = args.workspace<double>(workspace);
      for (int64_t start = 0; start < inverse.type.size(); start += n * n) {
        const T* y = args.In<T>(inverse) + start;
        const T* g = args.In<T>(out_grad) + start;
        for (int64_t i = 0; i < n; ++i) {
          std::fill_n(row, n, 0);
          for (int64_t k = 0; k < n; ++k) {
            for (int64_t j = 0; j < n; ++j) row[j] -= double{y[k * n + i]} * g[k * n + j];
          }
          for (int64_t j = 0; j < n; ++j) {
            args.Out<T>(x_grad)[start + i * n + j] =
                static_cast<T>(std::inner_product(row, row + n, y + j * n, 0.0));
          }
        }
      }
      return absl::OkStatus();
    });
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("inverse", "Output", PrepareInverse);
  RegisterSingle("inverse_grad", "Input@GRAD", PrepareInverseGrad);
}

}  // namespace oarlock::tensor_ops
