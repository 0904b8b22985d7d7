// The geometry of the *_interp ops and their gradients.
#pragma once

#include <vector>

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

struct ResizedAxis {
  int axis = 0;
  Dim length = kDynamic;  // In the result.
  float scale = 0;        // The factor that was asked for, or 0.
};

// The spatial axes of `x`, in order.
absl::StatusOr<std::vector<ResizedAxis>> ResizedAxes(const OpView& op, Type x);
// How many pixels along one axis go into a pixel of the result.
absl::StatusOr<int> TapsPerAxis(const OpView& op);

}  // namespace oarlock::tensor_ops
