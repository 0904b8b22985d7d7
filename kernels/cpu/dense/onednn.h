// Convolutions and matrix products of f32 on oneDNN. Its headers are compiled in one file only.
#pragma once

#include <functional>

#include "kernels/geometry/windows.h"
#include "kernels/weight_cache.h"
#include "ops/paddle/matmul.h"

namespace oarlock {

// Computes one array from two, all in Paddle's layouts.
struct Routine {
  std::function<absl::Status(const std::byte* a, const std::byte* b, std::byte* out,
                             std::byte* scratch)>
      run;
  int64_t scratch_bytes = 0;
};

// No array may be empty. Code is generated on the first run, when a constant filter is also
// reordered for good. `cache` may be null.
absl::StatusOr<Routine> OneDnnConv(const Window& window, ConvResult result, bool constant_filter,
                                   WeightCache* cache);
absl::StatusOr<Routine> OneDnnProduct(const MatrixProduct& product);

}  // namespace oarlock
