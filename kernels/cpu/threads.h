// The threads that CPU kernels and oneDNN share.
#pragma once

#include <cstdint>

#include "llvm/ADT/STLFunctionalExtras.h"

namespace oarlock {

// For kernels that the calling thread prepares and runs from now on. 0 means one per core.
void SetThreadCount(int threads);
int ThreadCount();

// Splits [0, count) into at most ThreadCount() ranges of at least `grain` items, and calls
// `body(begin, end, thread)` for each. A small loop runs on the calling thread.
void ParallelFor(int64_t count, int64_t grain,
                 llvm::function_ref<void(int64_t, int64_t, int)> body);

}  // namespace oarlock
