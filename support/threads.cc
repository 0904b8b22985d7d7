#include "support/threads.h"

#include <omp.h>

#include <algorithm>

// What GCC makes of `#pragma omp parallel`. Clang's pragma would start LLVM's runtime, whose
// threads would compete with those of libgomp, which oneDNN uses.
extern "C" void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);

namespace oarlock {

ThreadScope::ThreadScope(int threads)
    : outer_threads_(omp_get_max_threads()), outer_dynamic_(omp_get_dynamic()) {
  const bool serial = omp_in_parallel() || omp_get_max_active_levels() == 0;
  const int allowed = serial ? 1 : std::min(omp_get_thread_limit(), kMaxThreads);
  omp_set_dynamic(0);
  omp_set_num_threads(std::min(threads > 0 ? threads : outer_threads_, allowed));
}

ThreadScope::~ThreadScope() {
  omp_set_num_threads(outer_threads_);
  omp_set_dynamic(outer_dynamic_);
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
