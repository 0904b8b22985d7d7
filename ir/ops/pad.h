// The geometry of ops that pad a tensor or cut it into patches.
#pragma once

#include <array>

#include "ir/op_view.h"

namespace oarlock::tensor_ops {

// For pad, pad2d and pad3d: the elements added before and after each axis, in pairs. Unknown ones
// are symbols.
absl::StatusOr<Dims> Paddings(const OpView& op, int rank);

// For unfold and im2sequence; each array is for height and width.
struct Patches {
  std::array<int64_t, 2> size;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> dilation;
  std::array<int64_t, 2> before;  // Padding.
  std::array<Dim, 2> count;
};
absl::StatusOr<Patches> PatchesOf(const OpView& op, Type x);

}  // namespace oarlock::tensor_ops
