// Kernels that lay the same boxes on each cell of a feature map.
#include <array>
#include <cmath>

#include "kernels/cpu/detection/box.h"
#include "kernels/cpu/tensor/common.h"
#include "ops/paddle/boxes.h"

namespace oarlock::tensor_ops {
namespace {

std::vector<float> Floats(const OpView& op, std::string_view name) {
  const std::vector<double> values = op.Floats(name);
  return {values.begin(), values.end()};
}

// Each array is for x and y.
struct Grid {
  std::array<float, 2> step;
  std::array<float, 2> origin;  // The centre of the first cell, in steps.
  std::array<float, 2> unit = {1, 1};
  std::vector<Box> cell;  // Around its centre.
};

Grid ImageGrid(const OpView& op) {
  const auto offset = static_cast<float>(op.Float("offset"));
  Grid grid{{static_cast<float>(op.Float("step_w")), static_cast<float>(op.Float("step_h"))},
            {offset, offset}};
  const bool derived = grid.step[0] == 0 || grid.step[1] == 0;
  for (int i = 0; i < 2; ++i) {
    grid.unit[i] = static_cast<float>(op.Input("Image").dim(3 - i));
    if (derived) grid.step[i] = grid.unit[i] / static_cast<float>(op.Input("Input").dim(3 - i));
  }
  return grid;
}

absl::StatusOr<Kernel> Laying(KernelSetup& setup, std::string_view slot, const Grid& grid,
                              bool clip) {
  const Type map = setup.Input("Input");
  OARLOCK_RETURN_IF_ERROR(RequireF32(map));
  const Result boxes = setup.Out(slot);
  const Result variances = setup.Out("Variances");
  const std::vector<float> variance = Floats(setup, "variances");
  return Kernel([=](KernelArgs& args) {
    Box* next = args.Out<Box>(boxes);
    for (int64_t row = 0; boxes && row < map.dim(2); ++row) {
      const float y = (static_cast<float>(row) + grid.origin[1]) * grid.step[1];
      for (int64_t column = 0; column < map.dim(3); ++column) {
        const float x = (static_cast<float>(column) + grid.origin[0]) * grid.step[0];
        for (const Box& shape : grid.cell) {
          const Box box = {(x + shape.left) / grid.unit[0], (y + shape.top) / grid.unit[1],
                           (x + shape.right) / grid.unit[0], (y + shape.bottom) / grid.unit[1]};
          *next++ = clip ? box.Clipped(1, 1) : box;
        }
      }
    }
    if (variances) {
      FillElements(args.Out(variances), variances.type.size() / 4,
                   reinterpret_cast<const std::byte*>(variance.data()), sizeof(Box));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PreparePriorBox(KernelSetup& setup) {
  Grid grid = ImageGrid(setup);
  const std::vector<float> small = Floats(setup, "min_sizes");
  const std::vector<float> large = Floats(setup, "max_sizes");
  const std::vector<float> ratios = PriorRatios(setup);
  for (size_t i = 0; i < small.size(); ++i) {
    for (float ratio : ratios) {
      grid.cell.push_back(
          Box::Around(0, 0, small[i] * std::sqrt(ratio), small[i] / std::sqrt(ratio)));
    }
    if (large.empty()) continue;
    const float side = std::sqrt(small[i] * large[i]);
    const int64_t later = setup.Bool("min_max_aspect_ratios_order") ? std::ssize(ratios) - 1 : 0;
    grid.cell.insert(grid.cell.end() - later, Box::Around(0, 0, side, side));
  }
  return Laying(setup, "Boxes", grid, setup.Bool("clip"));
}

absl::StatusOr<Kernel> PrepareDensityPriorBox(KernelSetup& setup) {
  Grid grid = ImageGrid(setup);
  const std::vector<float> sizes = Floats(setup, "fixed_sizes");
  const Dims densities = setup.Ints("densities");
  const float step = std::trunc((grid.step[0] + grid.step[1]) / 2);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const float shift = std::trunc(step / static_cast<float>(densities[i]));
    const auto centre = [&](int64_t n) {
      return (shift - step) / 2 + static_cast<float>(n) * shift;
    };
    for (float ratio : Floats(setup, "fixed_ratios")) {
      for (int64_t n = 0; n < densities[i] * densities[i]; ++n) {
        grid.cell.push_back(Box::Around(centre(n % densities[i]), centre(n / densities[i]),
                                        sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio)));
      }
    }
  }
  // Paddle clips these whatever `clip` says.
  return Laying(setup, "Boxes", grid, true);
}

absl::StatusOr<Kernel> PrepareAnchors(KernelSetup& setup) {
  const std::vector<float> stride = Floats(setup, "stride");
  const auto offset = static_cast<float>(setup.Float("offset"));
  Grid grid{{stride[0], stride[1]},
            {offset * (stride[0] - 1) / stride[0], offset * (stride[1] - 1) / stride[1]}};
  for (float ratio : Floats(setup, "aspect_ratios")) {
    const float width = std::round(std::sqrt(stride[0] * stride[1] / ratio));
    const float height = std::round(width * ratio);
    for (float size : Floats(setup, "anchor_sizes")) {
      grid.cell.push_back(
          Box::Around(0, 0, size / stride[0] * width - 1, size / stride[1] * height - 1));
    }
  }
  return Laying(setup, "Anchors", grid, false);
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("prior_box", PreparePriorBox);
  RegisterAll("density_prior_box", PrepareDensityPriorBox);
  RegisterAll("anchor_generator", PrepareAnchors);
}

}  // namespace oarlock::tensor_ops
