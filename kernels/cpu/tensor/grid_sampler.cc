// Sampling an image at given points, and the grid of points of an affine map.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/threads.h"

namespace oarlock::tensor_ops {
namespace {

// A position in pixels, and how fast it moves with the grid's number.
struct Coordinate {
  float position;
  float slope;
};

// A pixel that a point reads, with its weight and that weight's derivatives by the grid.
struct Tap {
  int64_t pixel;
  float weight;
  float by_x;
  float by_y;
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
    const Coordinate x = Locate(point[0], width_);
    const Coordinate y = Locate(point[1], height_);
    const float left = nearest_ ? std::round(x.position) : std::floor(x.position);
    const float top = nearest_ ? std::round(y.position) : std::floor(y.position);
    int count = 0;
    for (int corner = 0; corner < (nearest_ ? 1 : 4); ++corner) {
      const bool right = corner % 2 == 1;
      const bool below = corner / 2 == 1;
      const float column = right ? left + 1 : left;
      const float row = below ? top + 1 : top;
      const bool inside = column >= 0 && column < static_cast<double>(width_) && row >= 0 &&
                          row < static_cast<double>(height_);
      if (!inside) continue;
      const int64_t pixel = static_cast<int64_t>(row) * width_ + static_cast<int64_t>(column);
      const float across = 1 - std::abs(x.position - column);
      const float down = 1 - std::abs(y.position - row);
      taps[count++] = nearest_ ? Tap{pixel, 1, 0, 0}
                               : Tap{pixel, across * down, (right ? down : -down) * x.slope,
                                     (below ? across : -across) * y.slope};
    }
    return count;
  }

 private:
  Coordinate Locate(float number, int64_t length) const {
    const auto last = static_cast<float>(length - 1);
    const float span = corners_ ? last : last + 1;
    const float margin = corners_ ? 0 : 0.5F;
    Coordinate at{(number + 1) * (span / 2) - margin, span / 2};
    if (reflects_ && span > 0) {
      const float from_edge = at.position + margin;
      const float phase = std::fmod(std::abs(from_edge), 2 * span);
      if ((from_edge < 0) != (phase > span)) at.slope = -at.slope;
      at.position = std::min(phase, 2 * span - phase) - margin;
    }
    if (clamps_ && (at.position < 0 || at.position > last)) at = {at.position < 0 ? 0 : last, 0};
    return at;
  }

  int64_t height_;
  int64_t width_;
  bool nearest_;
  bool corners_;
  bool reflects_;
  bool clamps_;
};

absl::Status CheckSampler(const OpView& op) {
  const std::string_view mode = op.String("mode");
  const std::string_view padding = op.String("padding_mode");
  OARLOCK_REQUIRE(mode == "bilinear" || mode == "nearest", "mode '", mode, "' is unknown");
  OARLOCK_REQUIRE(padding == "zeros" || padding == "border" || padding == "reflection",
                  "padding_mode '", padding, "' is unknown");
  return RequireF32(op.Input("X"));
}

absl::StatusOr<Kernel> PrepareSampler(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(CheckSampler(setup));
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

absl::StatusOr<Kernel> PrepareSamplerGrad(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(CheckSampler(setup));
  const Operand x = setup.In("X");
  const Operand grid = setup.In("Grid");
  const Operand out_grad = setup.In("Output@GRAD");
  const Result x_grad = setup.Out("X@GRAD");
  const Result grid_grad = setup.Out("Grid@GRAD");
  return Kernel([=, sampler = Sampler(setup)](KernelArgs& args) {
    const int64_t channels = x.type.dim(1);
    const int64_t pixels = x.type.dim(2) * x.type.dim(3);
    const int64_t points = grid.type.dim(1) * grid.type.dim(2);
    if (x_grad) FillZeros(args.Out(x_grad), x_grad.type.byte_size());
    for (int64_t i = 0; i < x.type.dim(0) * points; ++i) {
      Tap taps[4];
      const std::span used(taps, sampler.Taps(args.In<float>(grid) + 2 * i, taps));
      float by_point[2] = {};
      for (int64_t plane = i / points * channels; plane < (i / points + 1) * channels; ++plane) {
        const float gradient = args.In<float>(out_grad)[plane * points + i % points];
        for (const Tap& tap : used) {
          const int64_t pixel = plane * pixels + tap.pixel;
          if (x_grad) args.Out<float>(x_grad)[pixel] += tap.weight * gradient;
          by_point[0] += tap.by_x * args.In<float>(x)[pixel] * gradient;
          by_point[1] += tap.by_y * args.In<float>(x)[pixel] * gradient;
        }
      }
      if (grid_grad) std::copy_n(by_point, 2, args.Out<float>(grid_grad) + 2 * i);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareAffineGrid(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
  const Operand theta = setup.In("Theta");
  // Pixel i of `count`, from -1 to 1.
  const auto centre = [corners = setup.Bool("align_corners")](int64_t i, int64_t count) {
    if (!corners) return static_cast<float>(2 * i + 1) / static_cast<float>(count) - 1;
    return count == 1 ? -1 : static_cast<float>(2 * i) / static_cast<float>(count - 1) - 1;
  };
  return Kernel([=](KernelArgs& args) {
    const int64_t height = out.type.dim(1);
    const int64_t width = out.type.dim(2);
    for (int64_t i = 0; i < out.type.size(); ++i) {
      const int64_t point = i / 2;
      const float* map = args.In<float>(theta) + point / (height * width) * 6 + i % 2 * 3;
      args.Out<float>(out)[i] = map[0] * centre(point % width, width) +
                                map[1] * centre(point / width % height, height) + map[2];
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("grid_sampler", "Output", PrepareSampler);
  RegisterAll("grid_sampler_grad", PrepareSamplerGrad);
  RegisterSingle("affine_grid", "Output", PrepareAffineGrid);
}

}  // namespace oarlock::tensor_ops
