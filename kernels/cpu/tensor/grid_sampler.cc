// Sampling a 2-D image of f32 at given points, whose weights are worked out once for all channels.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/tensor/common.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

struct Tap {
  int64_t pixel;
  float weight;
};

class Sampler {
 public:
  explicit Sampler(const OpView& op)
      : height_(op.Input("X").dim(2)),
        width_(op.Input("X").dim(3)),
        nearest_(op.String("mode") == "nearest"),
        corners_(op.Bool("align_corners")),
        reflects_(op.String("padding_mode") == "reflection"),
        clamps_(op.String("padding_mode") != "zeros") {}

  // Gives the taps inside the image, up to four, and returns their number.
  int Taps(const float* point, Tap* taps) const {
    const float x = Locate(point[0], width_);
    const float y = Locate(point[1], height_);
    int count = 0;
    for (int corner = 0; corner < (nearest_ ? 1 : 4); ++corner) {
      const float column =
          nearest_ ? std::round(x) : std::floor(x) + static_cast<float>(corner & 1);
      const float row = nearest_ ? std::round(y) : std::floor(y) + static_cast<float>(corner >> 1);
      const bool inside = column >= 0 && column < static_cast<double>(width_) && row >= 0 &&
                          row < static_cast<double>(height_);
      if (!inside) continue;
      taps[count++] = {static_cast<int64_t>(row) * width_ + static_cast<int64_t>(column),
                       nearest_ ? 1 : (1 - std::abs(x - column)) * (1 - std::abs(y - row))};
    }
    return count;
  }

 private:
  float Locate(float number, int64_t length) const {
    const auto last = static_cast<float>(length - 1);
    const float span = corners_ ? last : last + 1;
    float position = (number + 1) * (span / 2);
    if (reflects_ && span > 0) {
      const float phase = std::fmod(std::abs(position), 2 * span);
      position = std::min(phase, 2 * span - phase);
    }
    if (!corners_) position -= 0.5F;
    return clamps_ && position < 0 ? 0 : clamps_ && position > last ? last : position;
  }

  int64_t height_;
  int64_t width_;
  bool nearest_;
  bool corners_;
  bool reflects_;
  bool clamps_;
};

absl::StatusOr<Kernel> PrepareSampler(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
  if (out.type.rank() != 4) return Unsupported("it samples only 2-D images");
  const Operand x = setup.In("X");
  const Operand grid = setup.In("Grid");
  return Kernel([=, sampler = Sampler(setup)](KernelArgs& args) {
    const int64_t channels = x.type.dim(1);
    const int64_t pixels = x.type.dim(2) * x.type.dim(3);
    const int64_t points = grid.type.dim(1) * grid.type.dim(2);
    ParallelFor(
        x.type.dim(0) * points, GrainFor(16 * channels), [&](int64_t begin, int64_t end, int) {
          for (int64_t i = begin; i < end; ++i) {
            Tap taps[4];
            const std::span used(taps, sampler.Taps(args.In<float>(grid) + 2 * i, taps));
            const float* image = args.In<float>(x) + i / points * channels * pixels;
            float* samples = args.Out<float>(out) + i / points * channels * points + i % points;
            for (int64_t c = 0; c < channels; ++c) {
              float sum = 0;
              for (const Tap& tap : used) sum += tap.weight * image[c * pixels + tap.pixel];
              samples[c * points] = sum;
            }
          }
        });
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS { RegisterSingle("grid_sampler", "Output", PrepareSampler); }

}  // namespace oarlock::tensor_ops
