#include "kernels/cpu/dense/gemm.h"

#include "oneapi/dnnl/dnnl.h"
#include "support/status.h"

namespace oarlock {

void Gemm(bool transpose_a, bool transpose_b, int64_t m, int64_t n, int64_t k, float alpha,
          const float* a, int64_t lda, const float* b, int64_t ldb, float beta, float* c,
          int64_t ldc) {
  if (m > 0 && n > 0 && k > 0) {
    OARLOCK_CHECK(dnnl_sgemm(transpose_a ? 'T' : 'N', transpose_b ? 'T' : 'N', m, n, k, alpha, a,
                             lda, b, ldb, beta, c, ldc) == dnnl_success);
    return;
  }
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) c[i * ldc + j] = beta == 0 ? 0 : beta * c[i * ldc + j];
  }
}

}  // namespace oarlock
