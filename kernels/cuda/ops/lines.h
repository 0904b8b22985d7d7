// Stages that take several launches to walk along an axis.
#pragma once

#include "kernels/cuda/ops/staged_kernel.h"

namespace oarlock::cuda {

// Gives, as i64, the positions that put each line of the keys in order.
void SortLines(StagedKernel& staged, const Place& keys, const Place& order,
               const elementwise::Around& shape, bool descending = false);

// A sparse matrix for one axis, by its elements that are not 0.
struct AxisWeights {
  struct Weight {
    int32_t target;
    int32_t source;
    float value;
  };

  int axis;
  int64_t source_length;
  int64_t target_length;
  std::vector<Weight> weights;
};
// Applies each, or for a gradient its transpose.
absl::Status BlendAxes(StagedKernel& staged, Place source, const Place& target,
                       std::vector<AxisWeights> axes, bool gradient);

}  // namespace oarlock::cuda
