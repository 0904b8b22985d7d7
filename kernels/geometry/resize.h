#pragma once

#include <vector>

#include "ir/op_view.h"

namespace oarlock {

// Resizing is separable. Along one axis, each position of the result is a weighted sum of `count`
// positions of the operand.
struct ResizeTaps {
  int axis;
  int64_t length;
  int count;
  std::vector<int32_t> sources;  // [length, count]
  std::vector<float> weights;
};

// For the spatial axes of a *_interp op or its gradient. None if the size stays as it is.
absl::StatusOr<std::vector<ResizeTaps>> ResizeTapsOf(const OpView& op);

}  // namespace oarlock
