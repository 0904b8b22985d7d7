// Ops that lay the same boxes on each cell of a feature map. A box is its left, top, right and
// bottom.
#include <algorithm>
#include <cmath>

#include "ops/paddle/layers.h"

namespace oarlock::layers {
namespace {

// The sides of boxes that are centred on the origin.
class Outlines {
 public:
  void Add(double width, double height) {
    sides_.insert(sides_.end(), {-width / 2, -height / 2, width / 2, height / 2});
  }
  void AddWithRatio(double size, double ratio) {
    Add(size * std::sqrt(ratio), size / std::sqrt(ratio));
  }
  Term Build(const OpTerms& op) const {
    return Numbers(op, op.In("Input").dtype(), {std::ssize(sides_) / 4, 4}, sides_);
  }

 private:
  std::vector<double> sides_;
};

Term ForEachSide(Term x, Term y) { return Stack({x, y, x, y}, -1); }

Term Extent(const OpTerms& op, std::string_view slot, DType dtype) {
  RequireShape(op, slot, Dims(4, kDynamic));
  return ForEachSide(Full(op, Length(op.In(slot), 3), dtype),
                     Full(op, Length(op.In(slot), 2), dtype));
}

// From one cell to the next, in the image's pixels.
Term Steps(const OpTerms& op, DType dtype) {
  const double x = op.Float("step_w");
  const double y = op.Float("step_h");
  if (x != 0 && y != 0) return Numbers(op, dtype, {4}, {x, y, x, y});
  return Extent(op, "Image", dtype) / Extent(op, "Input", dtype);
}

// The column or row of each cell, as [rows, columns, 1, 4].
Term Cells(const OpTerms& op) {
  RequireShape(op, "Input", Dims(4, kDynamic));
  const Term map = op.In("Input");
  const Shape shape = {Length(map, 2), Length(map, 3), 1};
  return ForEachSide(Iota(op, shape, 1, map.dtype()), Iota(op, shape, 0, map.dtype()));
}

Term OnImage(const OpTerms& op, Term outlines) {
  const DType dtype = outlines.dtype();
  const Term centres = (Cells(op) + op.Float("offset")) * Steps(op, dtype);
  return (centres + outlines) / Extent(op, "Image", dtype);
}

void SetBoxes(BodyContext& op, std::string_view slot, Term boxes) {
  const std::vector<double> variances = op.Floats("variances");
  Require(variances.size() == 4, "variances must have 4 elements");
  op.Set(slot, boxes);
  op.Set("Variances", BroadcastTo(Numbers(op, boxes.dtype(), {4}, variances), ShapeOf(boxes)));
}

void PriorBox(BodyContext& op) {
  const std::vector<double> small = op.Floats("min_sizes");
  const std::vector<double> large = op.Floats("max_sizes");
  Require(large.empty() || large.size() == small.size(),
          "min_sizes and max_sizes differ in length");
  std::vector<double> ratios = {1};
  for (const double ratio : op.Floats("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double other) { return std::abs(ratio - other) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (op.Bool("flip")) ratios.push_back(1 / ratio);
  }
  const size_t before_large = op.Bool("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  Outlines outlines;
  for (size_t i = 0; i < small.size(); ++i) {
    for (size_t j = 0; j < ratios.size(); ++j) {
      outlines.AddWithRatio(small[i], ratios[j]);
      if (j == before_large && !large.empty())
        outlines.AddWithRatio(std::sqrt(small[i] * large[i]), 1);
    }
  }
  const Term boxes = OnImage(op, outlines.Build(op));
  SetBoxes(op, "Boxes", op.Bool("clip") ? Clamp(boxes, 0, 1) : boxes);
}

// Each outline is repeated on a square of `density` by `density` whole-numbered places in a cell.
void DensityPriorBox(BodyContext& op) {
  const std::vector<double> sizes = op.Floats("fixed_sizes");
  const Dims densities = op.Ints("densities");
  Require(densities.size() == sizes.size(), "densities and fixed_sizes differ in length");
  const Term steps = Steps(op, DType::kF32);
  const Term step = Scalar1("trunc", (Pick(steps, 0, 0) + Pick(steps, 0, 1)) / 2);
  Terms parts;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t density = densities[i];
    Require(density > 0 && density < INT16_MAX, "a density is ", density);
    Outlines outlines;
    for (const double ratio : op.Floats("fixed_ratios")) outlines.AddWithRatio(sizes[i], ratio);
    const Term shift = Scalar1("trunc", step / density);
    const auto places = [&](int axis) {
      return Iota(op, {density, density}, axis, DType::kF32) * shift + (shift - step) / 2;
    };
    const Term sides = ReshapeAxes(outlines.Build(op), 1, 1, {1, 1});
    const Term moved = sides + Convert(ForEachSide(places(1), places(0)), sides.dtype());
    parts.push_back(Reshape(moved, {Count(ShapeOf(moved, 0, 3)), 4}));
  }
  // Paddle clips these whatever `clip` says.
  const Term boxes = Clamp(OnImage(op, Concat(parts, 0)), 0, 1);
  SetBoxes(op, "Boxes",
           op.Bool("flatten_to_2d") ? Reshape(boxes, {Count(ShapeOf(boxes, 0, 3)), 4}) : boxes);
}

void Anchors(BodyContext& op) {
  const std::vector<double> stride = op.Floats("stride");
  Require(stride.size() == 2, "stride must have 2 elements");
  Outlines outlines;
  for (const double ratio : op.Floats("aspect_ratios")) {
    // In f32, as Paddle's, since they are rounded.
    const float width = std::round(std::sqrt(static_cast<float>(stride[0] * stride[1] / ratio)));
    const float height = std::round(static_cast<float>(width * ratio));
    for (const double size : op.Floats("anchor_sizes"))
      outlines.Add(size / stride[0] * width - 1, size / stride[1] * height - 1);
  }
  const Term cells = Cells(op);
  const Term steps = Numbers(op, cells.dtype(), {4}, {stride[0], stride[1], stride[0], stride[1]});
  SetBoxes(op, "Anchors", cells * steps + (steps - 1) * op.Float("offset") + outlines.Build(op));
}

Schema& DefinePriors(std::string_view type, BodyRule body) {
  return Define(type)
      .In("Input Image")
      .Out("Boxes Variances")
      .Takes("Input", kReals)
      .ShapeOnly("Input Image")
      .Attr("variances", AttrKind::kFloats)
      .Attr("clip", true)
      .Attr("step_w", 0.0)
      .Attr("step_h", 0.0)
      .Attr("offset", 0.5)
      .Body(std::move(body));
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefinePriors("prior_box", PriorBox)
      .RequiredAttr("min_sizes", kFloats)
      .Attr("max_sizes", kFloats)
      .Attr("aspect_ratios", kFloats)
      .Attr("flip", true)
      .Attr("min_max_aspect_ratios_order", false);
  DefinePriors("density_prior_box", DensityPriorBox)
      .Attr("flatten_to_2d", false)
      .Attr("fixed_sizes", kFloats)
      .Attr("fixed_ratios", kFloats)
      .Attr("densities", kInts);
  Define("anchor_generator")
      .In("Input")
      .Out("Anchors Variances")
      .Takes("Input", kReals)
      .ShapeOnly("Input")
      .RequiredAttr("anchor_sizes", kFloats)
      .RequiredAttr("aspect_ratios", kFloats)
      .RequiredAttr("variances", kFloats)
      .Attr("stride", std::vector{16.0, 16.0})
      .Attr("offset", 0.5)
      .Body(Anchors);
}

}  // namespace oarlock::layers
