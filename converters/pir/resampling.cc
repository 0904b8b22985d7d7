// Where Paddle 3 samples an image at other places than Paddle 2.6 does.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/strip.h"
#include "converters/pir/composer.h"
#include "converters/pir/graph_form.h"
#include "converters/pir/rules.h"
#include "ir/dims.h"

namespace oarlock::pir {
namespace {

using Name = Composer::Name;

class Resize : Composer {
 public:
  explicit Resize(Translation& op)
      : Composer(op.lowering, op.to.inputs["X"][0]),
        op_(op),
        attrs_(op.from.attrs()),
        x_(op.Input("X")),
        count_(x_.rank() - 2),
        first_(attrs_.String("data_format").ends_with('C') ? 1 : 2),
        factors_(ReadAttr(op.from, "scale").value_or(AttrKind::kDoubles).ToFloats()) {
    if (Has("SizeTensor")) op.to.inputs.erase("Scale");
    if (Has("SizeTensor") || Has("Scale") || std::ssize(factors_) < count_) factors_.clear();
  }

  void Finish() {
    if (MayShrinkToOnePixel()) {
      TakeTheMiddleOfThree();
    } else if (RoundsOtherwise()) {
      op_.to.inputs["OutSize"] = {Sizes()};
    }
  }

 private:
  bool Has(const std::string& slot) const {
    return op_.to.inputs.contains(slot) && op_.Input(slot);
  }

  // Paddle 2.6 then takes the first pixel. Paddle 3 takes the middle, except in two dimensions.
  bool MayShrinkToOnePixel() const {
    if (count_ == 2 || !attrs_.String("interp_method").ends_with("linear") ||
        attrs_.Bool("align_corners") || attrs_.Int("align_mode") != 0)
      return false;
    const Type result = Has("Out@GRAD") ? op_.Input("Out@GRAD") : op_.Output("Out");
    for (int i = 0; i < count_ && result.rank() == x_.rank(); ++i) {
      const bool grows = !factors_.empty() && factors_[i] >= 1;
      if (!grows && x_.dim(first_ + i) != 1 && MayEqual(result.dim(first_ + i), 1)) return true;
    }
    return false;
  }

  // Paddle 3 multiplies a length by its factor in f64, and Paddle 2.6 in f32.
  bool RoundsOtherwise() const {
    for (int i = 0; i < count_ && !factors_.empty() && !Has("OutSize"); ++i) {
      const Dim length = x_.dim(first_ + i);
      const auto narrow = static_cast<float>(factors_[i]);
      if (IsKnown(length) ? std::floor(static_cast<double>(length) * factors_[i]) !=
                                std::floor(static_cast<float>(length) * narrow)
                          : narrow != factors_[i])
        return true;
    }
    return false;
  }

  Name Lengths() { return Composer::Lengths(op_.to.inputs["X"][0], first_, first_ + count_); }

  Name Factors() {
    if (Has("Scale")) return lowering.Cast(op_.to.inputs["Scale"][0], DType::kF64);
    Names factors;
    for (int i = 0; i < count_; ++i) factors.push_back(Constant(factors_[i], DType::kF64, {1}));
    return Join(factors);
  }

  Name Sizes() {
    if (Has("SizeTensor")) return Join(op_.to.inputs["SizeTensor"]);
    if (Has("OutSize")) return op_.to.inputs["OutSize"][0];
    if (Has("Scale") || !factors_.empty())
      return lowering.Cast(Multiply(lowering.Cast(Lengths(), DType::kF64), Factors()), DType::kI32);
    const Dims sizes = {attrs_.Int("out_d"), attrs_.Int("out_h"), attrs_.Int("out_w")};
    return Vector(Dims(sizes.end() - count_, sizes.end()));
  }

  // The second of three pixels lies where Paddle 3 has its only one.
  void TakeTheMiddleOfThree() {
    const Name sizes = Sizes();
    const Name lengths = Lengths();
    const auto one_if = [&](const char* comparison, const Name& x, int number) {
      const DraftOp test = {comparison, {{"X", {x}}, {"Y", {Constant(number, DType::kI32)}}}};
      return lowering.Cast(Apply(test, DType::kBool), DType::kI32);
    };
    const Name single = Multiply(one_if("equal", sizes, 1), one_if("not_equal", lengths, 1));
    Name wider = Add(sizes, Scale(single, 2));
    if (Has("Scale") || !factors_.empty()) {
      // Paddle would only copy an axis of three, whatever its factor, so that one gets two pixels.
      wider = Subtract(wider, Multiply(single, one_if("equal", lengths, 3)));
      const Name thrice = lowering.Cast(Scale(single, 2, 1), DType::kF64);
      op_.to.inputs["Scale"] = {lowering.Cast(Multiply(Factors(), thrice), DType::kF32)};
    }
    op_.to.inputs.erase("SizeTensor");
    op_.to.inputs["OutSize"] = {wider};
    op_.to.attrs["scale"] = AttrKind::kFloats;

    Dims axes(count_);
    std::iota(axes.begin(), axes.end(), first_);
    DraftOp cut = SliceOp(Fresh(Type::Unranked(TypeKind::kDense, x_.dtype())), axes, single,
                          Add(sizes, single));
    if (!Has("Out@GRAD")) {
      cut.outputs["Out"] = std::exchange(op_.to.outputs["Out"], cut.inputs["Input"]);
      op_.after.push_back(std::move(cut));
      return;
    }
    // The gradient of the slice needs the shape of what it was taken from.
    DraftOp forward = op_.to;
    forward.type = absl::StripSuffix(op_.to.type, "_grad");
    forward.inputs.erase("Out@GRAD");
    forward.outputs = {{"Out", cut.inputs["Input"]}};
    lowering.Emit(std::move(forward));
    cut.type = "slice_grad";
    cut.inputs["Out@GRAD"] = op_.to.inputs["Out@GRAD"];
    op_.to.inputs["Out@GRAD"] = {Apply(std::move(cut), x_.dtype(), "Input@GRAD")};
  }

  Translation& op_;
  const AttrReader attrs_;
  const Type x_;
  const int count_;  // Of the axes that it resizes.
  const int first_;
  std::vector<double> factors_;  // Empty unless the attribute counts.
};

}  // namespace

absl::Status FinishResize(Translation& op) {
  const int rank = op.Input("X").rank();
  if (rank >= 3 && rank <= 5) Resize(op).Finish();
  return absl::OkStatus();
}

// Half-way between two pixels, Paddle 3's nearest is the even one, and Paddle 2.6's the one further
// from zero. So the grid moves on to the pixels first.
absl::Status FinishGridSample(Translation& op) {
  const AttrReader attrs = op.from.attrs();
  const bool corners = attrs.Bool("align_corners");
  // Reflection at the edge of a pixel makes even positions odd, before Paddle rounds them.
  const bool flips = attrs.String("padding_mode") == "reflection" && !corners;
  if (attrs.String("mode") != "nearest" || flips || op.Input("X").rank() != 4 || !op.Input("Grid"))
    return absl::OkStatus();
  const Name x = op.to.inputs["X"][0];
  Name& grid = op.to.inputs["Grid"][0];
  Composer c(op.lowering, grid);
  const DType dtype = c.DTypeOf(grid);
  const Name lengths = op.lowering.Cast(c.Join({c.Lengths(x, 3, 4), c.Lengths(x, 2, 3)}), dtype);
  // Pixels per unit of the grid. Where an axis has only one pixel, any number will do.
  const Name span =
      c.Binary("elementwise_max", c.Scale(lengths, 1, corners ? -1 : 0), c.Constant(1, dtype));
  const Name unit = c.Scale(span, 0.5);
  const Name position = c.Scale(c.Multiply(c.Scale(grid, 1, 1), unit), 1, corners ? 0 : -0.5);
  grid = c.Add(grid, c.Divide(c.Subtract(c.RoundToEven(position), position), unit));
  return absl::OkStatus();
}

}  // namespace oarlock::pir
