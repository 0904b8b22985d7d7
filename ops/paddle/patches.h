// Where the patches of unfold, fold and im2sequence lie in an image.
#pragma once

#include <array>

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// Each array is for height and width.
struct Patches {
  std::array<int64_t, 2> size;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> dilation;
  std::array<int64_t, 2> before;  // Padding.
  std::array<Dim, 2> count;
};
// `image` is [image, channel, height, width].
absl::StatusOr<Patches> PatchesOf(const OpView& op, Type image);

}  // namespace oarlock::tensor_ops
