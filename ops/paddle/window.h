// The geometry of convolutions and pooling, which shape rules and kernels share.
#pragma once

#include <array>

#include "ir/op_view.h"

namespace oarlock {

// How a window slides along one axis.
struct WindowAxis {
  Dim input = 1;
  Dim output = 1;
  Dim kernel = 1;
  Dim stride = 1;
  Dim dilation = 1;
  Dim pad_before = 0;
  Dim pad_after = 0;

  Dim extent() const { return (kernel - 1) * dilation + 1; }
};

struct Window {
  int rank = 2;  // The number of spatial axes.
  bool channels_last = false;
  Dim batch = 1;
  Dim input_channels = 1;
  Dim output_channels = 1;
  Dim groups = 1;
  std::array<WindowAxis, 3> axes;  // Depth, height and width; a 2-D window has a depth of one.

  const WindowAxis& spatial(int i) const { return axes[3 - rank + i]; }
  Dims InputDims() const;
  Dims OutputDims() const;
  // For static types only.
  int64_t input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
};

// Whether the attribute, `data_format` or `data_layout`, puts the channels on the last axis.
bool IsChannelsLast(const AttrReader& op, std::string_view attr);

// An op with "3d" in its name takes rank 5, and any other rank 4.
absl::Status CheckImageRank(const OpView& op, std::string_view slot);
// An absent operand passes.
absl::Status CheckLike(const OpView& op, std::string_view slot, Type want);

bool IsTransposed(const OpView& conv);
// Paddle 2.6 ignores a convolution's Bias and ResidualData, but for the Bias of a transposed one
// that runs in oneDNN.
bool AddsBias(const OpView& conv);
// Some of Paddle's kernels apply such an activation, and others ignore it.
absl::Status RefuseFusedActivation(const OpView& conv);
absl::StatusOr<bool> TakesMaximum(const OpView& pool);

// Of a convolution or its gradient. `input` is the type of the slot Input.
absl::StatusOr<Window> ConvWindow(const OpView& op, Type input);
// The convolution of which a transposed one is the gradient: its input is the op's result.
absl::StatusOr<Window> TransposedConvWindow(const OpView& op, Type input);
// Of a pooling op or its gradient. An adaptive one has only inputs and outputs on its axes.
absl::StatusOr<Window> PoolWindow(const OpView& op);
absl::StatusOr<Window> PoolWindow(const OpView& op, Type input, const std::optional<Dims>& sizes);

}  // namespace oarlock
