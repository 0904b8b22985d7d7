#include "kernels/cpu/threads.h"

#include <omp.h>

#include <algorithm>

namespace oarlock {

void SetThreadCount(int threads) {
  omp_set_num_threads(threads > 0 ? threads : omp_get_num_procs());
}

int ThreadCount() { return omp_get_max_threads(); }

void ParallelFor(int64_t count, int64_t grain,
                 llvm::function_ref<void(int64_t, int64_t, int)> body) {
  if (count <= 0) return;
  const int64_t parts = std::min<int64_t>(count / std::max<int64_t>(grain, 1), ThreadCount());
  if (parts <= 1 || omp_in_parallel()) return body(0, count, 0);
#pragma omp parallel for schedule(static, 1)
  for (int part = 0; part < parts; ++part)
    body(count * part / parts, count * (part + 1) / parts, part);
}

}  // namespace oarlock
