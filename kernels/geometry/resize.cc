#include "kernels/geometry/resize.h"

#include <algorithm>
#include <cmath>

#include "ops/paddle/interpolate.h"

namespace oarlock {
namespace {

using tensor_ops::ResizedAxis;

// Source pixels per pixel of the result. Positions are in f32, as Paddle's, since they are floored.
float Ratio(const OpView& op, const ResizedAxis& axis, int64_t length) {
  if (axis.length <= 1) return 0;
  if (op.Bool("align_corners")) {
    return static_cast<float>(length - 1) / static_cast<float>(axis.length - 1);
  }
  if (axis.scale > 0 && op.type().find("_v2") != std::string_view::npos) {
    return static_cast<float>(1.0 / axis.scale);
  }
  return static_cast<float>(length) / static_cast<float>(axis.length);
}

int32_t Bounded(double position, int64_t length) {
  return static_cast<int32_t>(std::clamp(position, 0.0, static_cast<double>(length - 1)));
}

// Keys' cubic convolution, at a distance of up to 2.
float CubicWeight(float distance) {
  constexpr float kA = -0.75F;
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

ResizeTaps TapsOf(const OpView& op, const ResizedAxis& axis, int64_t length, int count) {
  ResizeTaps taps{axis.axis, axis.length, count};
  const float ratio = Ratio(op, axis, length);
  const bool corners = op.Bool("align_corners");
  const bool centres = !corners && (count == 4 || op.Int("align_mode") == 0);
  for (int64_t i = 0; i < axis.length; ++i) {
    if (count == 1) {
      taps.sources.push_back(Bounded(ratio * static_cast<float>(i) + (corners ? 0.5 : 0), length));
      taps.weights.push_back(1);
      continue;
    }
    float position = centres ? static_cast<float>(ratio * (static_cast<double>(i) + 0.5) - 0.5)
                             : ratio * static_cast<float>(i);
    if (count == 2) position = std::max(position, 0.0F);
    const float first = std::floor(position) - (count == 4 ? 1.0F : 0.0F);
    for (int k = 0; k < count; ++k) {
      const float source = first + static_cast<float>(k);
      const float distance = std::abs(position - source);
      taps.sources.push_back(Bounded(source, length));
      taps.weights.push_back(count == 4 ? CubicWeight(distance) : 1 - distance);
    }
  }
  return taps;
}

}  // namespace

absl::StatusOr<std::vector<ResizeTaps>> ResizeTapsOf(const OpView& op) {
  const Type x = op.Input("X");
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, tensor_ops::ResizedAxes(op, x));
  OARLOCK_ASSIGN_OR_RETURN(const int count, tensor_ops::TapsPerAxis(op));
  std::vector<ResizeTaps> taps;
  const auto stays = [&](const ResizedAxis& axis) { return axis.length == x.dim(axis.axis); };
  if (std::ranges::all_of(axes, stays)) return taps;
  for (const ResizedAxis& axis : axes) {
    const int64_t longer = std::max(axis.length, x.dim(axis.axis));
    if (longer > INT32_MAX) return Unsupported("an axis of length ", longer, " is too long");
    taps.push_back(TapsOf(op, axis, x.dim(axis.axis), count));
  }
  return taps;
}

}  // namespace oarlock
