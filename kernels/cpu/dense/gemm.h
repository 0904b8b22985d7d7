// A plain matrix product, for kernels that need one among other work.
#pragma once

#include <cstdint>

namespace oarlock {

// c[m, n] = alpha * a[m, k] * b[k, n] + beta * c, as in BLAS but row-major. A transposed operand is
// stored with its axes swapped; `lda`, `ldb` and `ldc` are the distances between stored rows.
// With beta 0, c may hold anything. Any size may be 0.
void Gemm(bool transpose_a, bool transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
          const float* a, int64_t lda, const float* b, int64_t ldb, float beta, float* c,
          int64_t ldc);

}  // namespace oarlock
