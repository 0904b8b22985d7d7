// Ops that resample images.
#include "ops/paddle/interpolate.h"

#include "ir/axis_rule.h"
#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

// A factor for each of `count` axes, or none. Nothing if they are unknown.
absl::StatusOr<std::optional<std::vector<double>>> Scales(const OpView& op, size_t count) {
  std::vector<double> scales = op.Floats("scale");
  if (op.Has("Scale")) {
    if (!op.Data("Scale")) return std::nullopt;
    scales = op.Data("Scale")->ToDoubles();
  }
  if (scales.size() == 1 && scales[0] <= 0 && !op.Has("Scale")) scales.clear();
  if (scales.size() == 1) scales.resize(count, scales[0]);
  OARLOCK_REQUIRE(scales.empty() || scales.size() >= count, "there are ", scales.size(),
                  " scales for ", count, " axes");
  for (double scale : scales) OARLOCK_REQUIRE(scale > 0, "a scale is ", scale);
  return scales;
}

absl::StatusOr<Type> Resized(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<ResizedAxis> axes, ResizedAxes(op, x));
  Dims dims = x.dims();
  for (const ResizedAxis& axis : axes) dims[axis.axis] = axis.length;
  return x.WithDims(dims);
}

absl::StatusOr<Type> Sampled(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 4));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Grid", x.dtype(), {x.dim(0), kDynamic, kDynamic, 2}));
  const Type grid = op.Input("Grid");
  return x.WithDims({x.dim(0), x.dim(1), grid.dim(1), grid.dim(2)});
}

absl::Status InferSamplerGrad(ShapeContext& op) {
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "X", op.Input("Grid").dtype(), op.Input("X").dims()));
  op.Set("Grid@GRAD", op.Input("Grid"));
  return Backward(Sampled, "X", "Output")(op);
}

absl::StatusOr<Type> AffineGrid(const OpView& op, Type theta) {
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Theta", theta.dtype(), {kDynamic, 2, 3}));
  const Dims shape = op.IntsFrom("output_shape", "OutputShape").value_or(Dims(4, SymbolDim(0)));
  OARLOCK_REQUIRE(shape.size() == 4, "output_shape ", ToString(shape), " must have 4 elements");
  OARLOCK_ASSIGN_OR_RETURN(const Dims size, AsDims({shape[2], shape[3]}));
  return theta.WithDims({theta.dim(0), size[0], size[1], 2});
}

constexpr AxisRule kResizeAxes = {
    .carried = "X Out", .unmoved = "OutSize SizeTensor Scale", .format_attr = "data_layout"};

void DefineInterpolation(std::string_view type, AttrValue scale) {
  Define(type)
      .In("X OutSize? SizeTensor* Scale?")
      .Out("Out")
      .Attr("data_layout", "NCHW")
      .Attr("out_d", 0)
      .Attr("out_h", 0)
      .Attr("out_w", 0)
      .Attr("scale", scale)
      .Attr("interp_method", "bilinear")
      .Attr("align_corners", true)
      .Attr("align_mode", 1)
      .SetupData("OutSize SizeTensor Scale")
      .Axes(kResizeAxes)
      .Infer(Forward(Resized))
      .Differentiable();
  DefineGradient(type, Resized)
      .In("OutSize? SizeTensor* Scale?")
      .SetupData("OutSize SizeTensor Scale")
      .Axes(kResizeAxes);
}

}  // namespace

absl::StatusOr<std::vector<ResizedAxis>> ResizedAxes(const OpView& op, Type x) {
  OARLOCK_REQUIRE(x.rank() >= 3 && x.rank() <= 5, "X is ", x, ", but must have rank 3, 4 or 5");
  const int count = x.rank() - 2;
  const int first = op.String("data_layout").ends_with('C') ? 1 : 2;
  const bool listed = op.InputCount("SizeTensor") > 0;
  OARLOCK_ASSIGN_OR_RETURN(const auto scales, listed ? std::vector<double>() : Scales(op, count));

  Dims sizes = {op.Int("out_d"), op.Int("out_h"), op.Int("out_w")};
  sizes.erase(sizes.begin(), sizes.end() - count);
  const bool sized = listed || op.Has("OutSize");
  if (sized || !scales) sizes.assign(count, SymbolDim(0));
  if (sized) sizes = op.IntsFrom("", listed ? "" : "OutSize", "SizeTensor").value_or(sizes);
  OARLOCK_REQUIRE(std::ssize(sizes) == count, "there are ", sizes.size(), " sizes for ", x);

  std::vector<ResizedAxis> axes;
  for (int i = 0; i < count; ++i) {
    const Dim length = x.dim(first + i);
    const float scale = scales && !scales->empty() ? static_cast<float>((*scales)[i]) : 0;
    if (scale > 0 && !sized) {
      const float scaled = static_cast<float>(length) * scale;
      OARLOCK_REQUIRE(scaled < static_cast<float>(INT32_MAX), "a scale of ", scale,
                      " is too large");
      sizes[i] = IsKnown(length) ? static_cast<Dim>(scaled) : SymbolDim(0);
    }
    OARLOCK_REQUIRE(length != 0 && (sizes[i] > 0 || IsSymbol(sizes[i])), "axis ", first + i, " of ",
                    x, " cannot be resized to ", sizes[i]);
    axes.push_back({first + i, AsDim(sizes[i]), scale});
  }
  return axes;
}

OARLOCK_SCHEMAS {
  for (std::string_view method : {"nearest", "linear", "bilinear", "trilinear", "bicubic"}) {
    DefineInterpolation(absl::StrCat(method, "_interp"), 0.0);
    DefineInterpolation(absl::StrCat(method, "_interp_v2"), AttrKind::kFloats);
  }
  Define("grid_sampler")
      .In("X Grid")
      .Out("Output")
      .Attr("mode", "bilinear")
      .Attr("padding_mode", "zeros")
      .Attr("align_corners", true)
      .Infer(Forward(Sampled, "X", "Output"))
      .Differentiable();
  DefineWithAttrsOf("grid_sampler_grad", "grid_sampler")
      .In("X Grid Output@GRAD")
      .Out("X@GRAD Grid@GRAD")
      .Infer(InferSamplerGrad);
  Define("affine_grid")
      .In("Theta OutputShape?")
      .Out("Output")
      .Attr("output_shape", AttrKind::kInts)
      .Attr("align_corners", true)
      .SetupData("OutputShape")
      .Infer(Forward(AffineGrid, "Theta", "Output"))
      .Differentiable();
}

}  // namespace oarlock::tensor_ops
