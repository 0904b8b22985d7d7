// Matrix inversion by Gauss-Jordan elimination with partial pivoting, in f64.
#include <algorithm>
#include <cmath>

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

}  // namespace

OARLOCK_KERNELS { RegisterSingle("inverse", "Output", PrepareInverse); }

}  // namespace oarlock::tensor_ops
