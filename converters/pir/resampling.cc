// Where Paddle 3 samples an image at other places than Paddle 2.6 does.
#include <cmath>
#include <numeric>

#include "absl/strings/strip.h"
#include "converters/pir/counterparts.h"

namespace oarlock::pir {
namespace {

class Resize {
 public:
  explicit Resize(Translation& op)
      : op_(op),
        attrs_(op.pir.from.attrs()),
        x_(op.In("X")),
        count_(x_.rank() - 2),
        first_(attrs_.String("data_format").ends_with('C') ? 1 : 2),
        factors_(ReadAttr(op.pir.from, "scale").value_or(AttrKind::kDoubles).ToFloats()) {
    if (op.In("SizeTensor")) op.DropSlot("Scale");
    if (op.In("SizeTensor") || op.In("Scale") || std::ssize(factors_) < count_) factors_.clear();
  }

  void Adjust() {
    if (MayShrinkToOnePixel()) {
      TakeTheMiddleOfThree();
    } else if (RoundsOtherwise()) {
      op_.SetIn("OutSize", {Sizes()});
    }
  }

 private:
  // Paddle 2.6 then takes the first pixel. Paddle 3 takes the middle, except in two dimensions.
  bool MayShrinkToOnePixel() const {
    if (count_ == 2 || !attrs_.String("interp_method").ends_with("linear") ||
        attrs_.Bool("align_corners") || attrs_.Int("align_mode") != 0)
      return false;
    const Type result = op_.In("Out@GRAD") ? op_.In("Out@GRAD").type() : op_.Out("Out").type();
    for (int i = 0; i < count_ && result.rank() == x_.rank(); ++i) {
      const bool grows = !factors_.empty() && factors_[i] >= 1;
      if (!grows && x_.dim(first_ + i) != 1 && MayEqual(result.dim(first_ + i), 1)) return true;
    }
    return false;
  }

  // Paddle 3 multiplies a length by its factor in f64, and Paddle 2.6 in f32.
  bool RoundsOtherwise() const {
    for (int i = 0; i < count_ && !factors_.empty() && !op_.In("OutSize"); ++i) {
      const Dim length = x_.dim(first_ + i);
      const auto narrow = static_cast<float>(factors_[i]);
      if (IsKnown(length) ? std::floor(static_cast<double>(length) * factors_[i]) !=
                                std::floor(static_cast<float>(length) * narrow)
                          : narrow != factors_[i])
        return true;
    }
    return false;
  }

  Term OldSizes() const { return Lengths(x_, first_, first_ + count_); }

  // False if sizes are given instead.
  Term Factors() const {
    if (op_.In("Scale")) return Cast(op_.In("Scale"), DType::kF64);
    Terms factors;
    for (int i = 0; i < count_ && !factors_.empty(); ++i)
      factors.push_back(Constant(x_.emitter(), factors_[i], DType::kF64, {1}));
    return factors.empty() ? Term() : Join(factors);
  }

  Term Sizes() const {
    if (op_.In("SizeTensor")) return Join(op_.Ins("SizeTensor"));
    if (op_.In("OutSize")) return op_.In("OutSize");
    if (Factors()) return Cast(Cast(OldSizes(), DType::kF64) * Factors(), DType::kI32);
    const Dims sizes = {attrs_.Int("out_d"), attrs_.Int("out_h"), attrs_.Int("out_w")};
    return Vector(x_.emitter(), Dims(sizes.end() - count_, sizes.end()));
  }

  // The second of three pixels lies where Paddle 3 has its only one.
  void TakeTheMiddleOfThree() {
    const auto one_if = [](const char* comparison, Term x, int number) {
      return Cast(Call(comparison, {x, NumberLike(x, number)}), DType::kI32);
    };
    const Term sizes = Sizes();
    const Term single = one_if("equal", sizes, 1) * one_if("not_equal", OldSizes(), 1);
    Term wider = sizes + Scale(single, 2);
    if (Factors()) {
      // Paddle would only copy an axis of three, whatever its factor, so that one gets two pixels.
      wider = wider - single * one_if("equal", OldSizes(), 3);
      op_.SetIn("Scale", {Cast(Factors() * Cast(Scale(single, 2, 1), DType::kF64), DType::kF32)});
    }
    op_.DropSlot("SizeTensor");
    op_.SetIn("OutSize", {wider});
    op_.Set("scale", AttrKind::kFloats);

    Dims axes(count_);
    std::iota(axes.begin(), axes.end(), first_);
    const Term ends = sizes + single;
    for (OpSpec::Result& result : op_.Outs("Out"))
      op_.ChangeResult(result, [=](Term wide) { return Slice(wide, axes, single, ends); });
    const Term gradient = op_.In("Out@GRAD");
    if (!gradient) return;
    // The gradient of the slice needs the shape of what it was taken from.
    op_.DropSlot("Out@GRAD");
    OpSpec forward = op_.to;
    forward.type = absl::StripSuffix(op_.to.type.str(), "_grad");
    forward.outputs.clear();
    const Term wide = x_.emitter()(op_.pir.writer.Insert(forward.Out("Out")).Output("Out"));
    const Dims unknown(count_, -1);
    const Emitted spread =
        Emit("slice_grad",
             {{"Input", {wide}},
              {"StartsTensor", {single}},
              {"EndsTensor", {ends}},
              {"Out@GRAD", {gradient}}},
             {{"axes", axes}, {"starts", unknown}, {"ends", unknown}, {"infer_flags", unknown}},
             {"Input@GRAD"});
    op_.SetIn("Out@GRAD", {spread.main()});
  }

  Translation& op_;
  const AttrReader attrs_;
  const Term x_;
  const int count_;  // Of the axes that it resizes.
  const int first_;
  std::vector<double> factors_;  // Empty unless the attribute counts.
};

}  // namespace

void AdjustResize(Translation& op) {
  const int rank = op.In("X").type().rank();
  if (rank >= 3 && rank <= 5) Resize(op).Adjust();
}

// Half-way between two pixels, Paddle 3's nearest is the even one, and Paddle 2.6's the one further
// from zero. So the grid moves on to the pixels first.
void AdjustGridSample(Translation& op) {
  const AttrReader attrs = op.pir.from.attrs();
  const bool corners = attrs.Bool("align_corners");
  // Reflection at the edge of a pixel makes even positions odd, before Paddle rounds them.
  const bool flips = attrs.String("padding_mode") == "reflection" && !corners;
  const Term x = op.In("X");
  const Term grid = op.In("Grid");
  if (attrs.String("mode") != "nearest" || flips || x.type().rank() < 4) return;
  Terms lengths;
  for (int axis = x.rank() - 1; axis >= 2; --axis) lengths.push_back(Lengths(x, axis, axis + 1));
  const Term span = Scale(Cast(Join(lengths), grid.dtype()), 1, corners ? -1 : 0);
  // Pixels per unit of the grid. Where an axis has only one pixel, any number will do.
  const Term unit = Scale(Call("elementwise_max", {span, NumberLike(span, 1)}), 0.5);
  const Term position = Scale(Scale(grid, 1, 1) * unit, 1, corners ? 0 : -0.5);
  op.SetIn("Grid", {grid + (RoundToEven(position) - position) / unit});
}

}  // namespace oarlock::pir
