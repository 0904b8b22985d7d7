// The threads that CPU kernels and oneDNN share.
#pragma once

#include <cstdint>

#include "llvm/ADT/STLFunctionalExtras.h"

namespace oarlock {

// While it lives, kernels that the calling thread prepares and runs have `threads` threads, or as
// many of them as OpenMP's settings allow. 0 means OpenMP's default: OMP_NUM_THREADS, or one per
// core. Every kernel must run within one: oneDNN divides its work by the number of threads that it
// asks for, and hangs or leaves parts undone if it gets fewer.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;
  ~ThreadScope();

 private:
  // The settings of the program around us, which may use OpenMP too.
  int outer_threads_;
  int outer_dynamic_;
};

inline constexpr int kMaxThreads = 1024;

int ThreadCount();

// Splits [0, count) into at most ThreadCount() ranges of at least `grain` items, and calls
// `body(begin, end, thread)` for each. A small loop runs on the calling thread.
void ParallelFor(int64_t count, int64_t grain,
                 llvm::function_ref<void(int64_t, int64_t, int)> body);

}  // namespace oarlock
