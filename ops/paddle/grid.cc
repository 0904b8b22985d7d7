// Sampling an image at given points, and the grid of points of an affine map. A point has a number
// for each spatial axis, the last axis first, and the image reaches from -1 to 1.
#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

absl::Status InferSampler(ShapeContext& op) {
  const Type x = op.Input("X");
  const Type grid = op.Input("Grid");
  const std::string_view mode = op.String("mode");
  const std::string_view padding = op.String("padding_mode");
  OARLOCK_REQUIRE(mode == "bilinear" || mode == "nearest", "mode '", mode, "' is unknown");
  OARLOCK_REQUIRE(padding == "zeros" || padding == "border" || padding == "reflection",
                  "padding_mode '", padding, "' is unknown");
  OARLOCK_REQUIRE(x.rank() == 4 || x.rank() == 5, "X is ", x, ", but must have rank 4 or 5");
  Dims dims(x.rank(), kDynamic);
  dims.front() = x.dim(0);
  dims.back() = x.rank() - 2;
  OARLOCK_RETURN_IF_ERROR(CheckLike(op, "Grid", x.WithDims(dims)));
  dims = {x.dim(0), x.dim(1)};
  dims.insert(dims.end(), grid.dims().begin() + 1, grid.dims().end() - 1);
  op.Set("Output", x.WithDims(dims));
  return absl::OkStatus();
}

void SampleAtGrid(BodyContext& op) {
  const Term x = Wide(op.In("X"));
  const bool nearest = op.String("mode") == "nearest";
  const bool corners = op.Bool("align_corners");
  const std::string_view padding = op.String("padding_mode");
  // Which pixel is the nearest depends on how Paddle rounds.
  const Term grid = Convert(op.In("Grid"), nearest ? DType::kF32 : x.dtype());
  Terms positions;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Size last = Length(x, axis) - 1;
    const Term span = Full(op, corners ? last : last + 1, grid.dtype());
    Term at = (Pick(grid, -1, x.rank() - 1 - axis) + 1) * (span / 2);
    if (padding == "reflection") {
      const Term period = Max(span * 2, 1);
      const Term phase = Select(at < 0, -at, at) % period;
      at = Select(phase > span, period - phase, phase);
    }
    if (!corners) at = at - 0.5;
    if (padding != "zeros") at = Select(at < 0, 0, Select(at > last, last, at));
    positions.push_back(at);
  }
  op.Set("Output", Convert(Sample(x, positions, nearest), op.In("X").dtype()));
}

void AffineGrid(BodyContext& op) {
  const Shape shape = SizesFrom(op, "output_shape", "OutputShape");
  const int count = static_cast<int>(shape.size()) - 2;
  Require(count == 2 || count == 3, "output_shape must have 4 or 5 elements");
  RequireShape(op, "Theta", {kDynamic, count, count + 1});
  const Term theta = Wide(op.In("Theta"));
  const Shape image(shape.begin() + 2, shape.end());
  Terms numbers;
  for (int axis = count - 1; axis >= 0; --axis) {
    const Term twice = Iota(op, image, axis, theta.dtype()) * 2;
    numbers.push_back(op.Bool("align_corners") ? twice / Max(image[axis] - 1, 1) - 1
                                               : (twice + 1) / image[axis] - 1);
  }
  numbers.push_back(Full(op, 1, theta.dtype(), image));
  const Term points = Reshape(Stack(numbers, -1), {Count(image), count + 1});
  const Term mapped = ReshapeAxes(Dot(points, SwapAxes(theta, 1, 2)), 1, 2, image);
  op.Set("Output", Convert(mapped, op.In("Theta").dtype()));
}

}  // namespace

OARLOCK_SCHEMAS {
  DefineDerivedGradient(Define("grid_sampler")
                            .In("X Grid")
                            .Out("Output")
                            .Takes("X", kReals)
                            .Attr("mode", "bilinear")
                            .Attr("padding_mode", "zeros")
                            .Attr("align_corners", true)
                            .Infer(InferSampler)
                            .Body(SampleAtGrid),
                        "X Grid", "Output");
  DefineDerivedGradient(Define("affine_grid")
                            .In("Theta OutputShape?")
                            .Out("Output")
                            .Takes("Theta", kReals)
                            .Attr("output_shape", AttrKind::kInts)
                            .Attr("align_corners", true)
                            .SetupData("OutputShape")
                            .Body(AffineGrid),
                        "Theta", "Output");
}

}  // namespace oarlock::layers
