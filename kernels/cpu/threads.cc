#include "kernels/cpu/threads.h"

#include <omp.h>

#include <algorithm>

// What GCC makes of `#pragma omp parallel`. Clang's pragma would start LLVM's runtime, whose
// threads would compete with those of libgomp, which oneDNN uses.
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);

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
  auto work = [&] {
    for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) {
      body(count * part / parts, count * (part + 1) / parts, part);
    }
  };
  GOMP_parallel([](void* data) { (*static_cast<decltype(work)*>(data))(); }, &work, 0, 0);
}

}  // namespace oarlock
