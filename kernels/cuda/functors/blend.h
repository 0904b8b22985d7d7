#pragma once

#include "kernels/cuda/functors/base.h"

namespace oarlock::cuda {

// Maps the middle axis of [outer, length, inner] by a sparse matrix, as resizing, average pooling
// and their gradients do. An item is a quad along the inner axis of the result.
struct Blend {
  struct Tap {
    int32_t source;
    float weight;
  };

  OARLOCK_HD void operator()(int64_t item) const {
    const int64_t first = TakeDigit(item, DivideUp(inner, kLanes)) * kLanes;
    const int64_t position = TakeDigit(item, length);
    const int count = LanesAt(first, inner);
    Quad<float> sum = Splat(0.0F);
    for (int64_t next = starts[position]; next < starts[position + 1]; ++next) {
      const Tap tap = taps[next];
      const Quad<float> x =
          Load(source + (item * source_length + tap.source) * inner + first, 1, count);
      OARLOCK_UNROLL
      for (int i = 0; i < kLanes; ++i) sum[i] += tap.weight * x[i];
    }
    Store(sum, target + (item * length + position) * inner + first, 1, count);
  }

  const float* source;
  float* target;
  const int64_t* starts;  // The first tap of each position, and the end.
  const Tap* taps;
  int64_t source_length;
  int64_t length;
  int64_t inner;
};

}  // namespace oarlock::cuda
