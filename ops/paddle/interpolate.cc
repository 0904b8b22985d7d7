// Ops that resize images.
#include "ops/paddle/interpolate.h"

#include <bit>
#include <cmath>

#include "ir/axis_rule.h"
#include "ops/paddle/layers.h"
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

// Keys' cubic convolution, at a distance of up to 1, or from 1 to 2.
Term CubicWeight(Term distance, bool near) {
  constexpr double kA = -0.75;
  return near ? (distance * (kA + 2) - (kA + 3)) * distance * distance + 1
              : ((distance - 5) * distance + 8) * distance * kA - 4 * kA;
}

// `ratio` is source pixels per pixel of the result. Positions are rounded as Paddle's are, since
// they are floored.
Term ResizedAlong(const OpView& op, Term x, int axis, const Size& length, Term ratio) {
  using enum DType;
  const int taps = OrRaise(TapsPerAxis(op));
  const bool corners = op.Bool("align_corners");
  const Term pixel = Iota(x.emitter(), {length}, 0, kF32);
  const auto read = [&](Term source) {
    return Gather(x, {Clamp(Convert(source, kI64), 0, Length(x, axis) - 1)}, axis);
  };
  Term position = ratio * pixel;
  if (taps == 1) return read(corners ? Convert(position, kF64) + 0.5 : position);
  if (!corners && (taps == 4 || op.Int("align_mode") == 0))
    position = Convert(Convert(ratio, kF64) * (Convert(pixel, kF64) + 0.5) - 0.5, kF32);
  if (taps == 2) position = Max(position, 0);
  const Term beyond = Convert(position - Floor(position), x.dtype());
  Term sum;
  for (int tap = 1 - taps / 2; tap <= taps / 2; ++tap) {
    const Term distance = Abs(beyond - tap);
    const Term weight = taps == 2 ? 1 - distance : CubicWeight(distance, tap == 0 || tap == 1);
    const Term pixels = read(Floor(position) + tap);
    const Term part = pixels * layers::Along(weight, pixels, axis);
    sum = sum ? sum + part : part;
  }
  return sum;
}

Term Resize(const OpTerms& op, Term given) {
  const bool listed = op.InputCount("SizeTensor") > 0;
  if (!listed && op.Has("Scale") && !op.Data("Scale"))
    Raise(Undecided("its Scale is computed as the program runs"));
  const bool nearest = OrRaise(TapsPerAxis(op)) == 1;
  Require(nearest || IsFloat(given.dtype()), "it cannot blend elements of type ", given.dtype());
  const std::vector<ResizedAxis> axes = OrRaise(ResizedAxes(op, given.type()));
  const auto real = [&](const Arg& number) { return Full(op, number, DType::kF32); };
  Shape lengths;
  if (listed || op.Has("OutSize"))
    lengths = SizesFrom(op, "", listed ? "" : "OutSize", "SizeTensor");
  Size changed = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size source = Length(given, axes[i].axis);
    if (i == lengths.size())
      lengths.push_back(IsKnown(axes[i].length) ? axes[i].length
                                                : Size(real(source) * axes[i].scale));
    changed = changed + IfEqual(lengths[i], source, 0, 1);
  }
  // An image that keeps its size is copied, whatever the scale.
  if (MustEqual(changed, Size(0))) return Copy(given);
  Term x = nearest ? given : layers::Wide(given);
  for (size_t i = axes.size(); i-- > 0;) {
    const Size source = Length(given, axes[i].axis);
    const Size& length = lengths[i];
    const bool scaled = axes[i].scale > 0 && op.type().find("_v2") != std::string_view::npos;
    Term ratio = op.Bool("align_corners") ? real(source - 1) / Max(length - 1, 1)
                 : scaled                 ? real(1.0 / axes[i].scale)
                                          : real(source) / length;
    if (!changed.known()) ratio = Select(changed.term() == 0, 1, ratio);
    if (!length.known() || length.number() == 1) ratio = Select(real(length) == 1, 0, ratio);
    x = ResizedAlong(op, x, axes[i].axis, length, ratio);
  }
  return Convert(x, given.dtype());
}

void ResizeGradient(BodyContext& op) {
  const auto resize = [&](Term x) { return Resize(op, x); };
  op.Set("X@GRAD", layers::LinearGradient(resize, op.In("X"), op.In("Out@GRAD")));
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
      .Body([](BodyContext& op) { op.Set("Out", Resize(op, op.In("X"))); })
      .Differentiable();
  DefineGradient(type, Resized)
      .In("OutSize? SizeTensor* Scale?")
      .SetupData("OutSize SizeTensor Scale")
      .Body(ResizeGradient)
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
      // A scale of a few bits, such as 2, 3 or 0.25, multiplies exactly.
      constexpr int kUnit = 1 << 10;
      if (const float units = scale * kUnit; units < 0x1p30 && units == std::trunc(units)) {
        const auto whole = static_cast<uint32_t>(units);
        if (whole >> std::countr_zero(whole) < 16)
          sizes[i] = (OfDim(length) * OfElement(whole) / kUnit).element();
      }
    }
    OARLOCK_REQUIRE(DemandAtLeast(OfDim(length), 1) && DemandAtLeast(OfElement(sizes[i]), 1),
                    "axis ", first + i, " of ", x, " cannot be resized to ", sizes[i]);
    axes.push_back({first + i, AsDim(sizes[i]), scale});
  }
  return axes;
}

absl::StatusOr<int> TapsPerAxis(const OpView& op) {
  const std::string_view method = op.String("interp_method");
  if (method.ends_with("linear")) return 2;
  if (method == "nearest" || method == "bicubic") return method == "nearest" ? 1 : 4;
  return Unsupported("interp_method '", method, "' is not supported");
}

OARLOCK_SCHEMAS {
  for (std::string_view method : {"nearest", "linear", "bilinear", "trilinear", "bicubic"}) {
    DefineInterpolation(absl::StrCat(method, "_interp"), 0.0);
    DefineInterpolation(absl::StrCat(method, "_interp_v2"), AttrKind::kFloats);
  }
}

}  // namespace oarlock::tensor_ops
