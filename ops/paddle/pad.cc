// Ops that pad, crop, rotate or stretch a tensor.
#include "ops/paddle/pad.h"

#include <algorithm>

#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

// Puts the paddings that an op lists in pairs for all axes. `read` is told how many it must list.
template <typename Read>
auto ForAllAxes(const OpView& op, int rank, Read read) {
  const int spatial = op.type().starts_with("pad3d") ? 3 : op.type().starts_with("pad2d") ? 2 : 0;
  Require(spatial == 0 || rank == spatial + 2, "X must have rank ", spatial + 2);
  const size_t count = 2 * (spatial > 0 ? spatial : rank);
  auto given = read(count);
  Require(given.size() == count, "there are ", given.size(), " paddings, not ", count);
  if (spatial == 0) return given;
  const int first = op.String("data_format").ends_with('C') ? 1 : 2;
  decltype(given) paddings(2 * rank, 0);
  for (int i = 0; i < spatial; ++i) {
    // pad3d lists the innermost axis first.
    const int axis = first + (spatial == 3 ? 2 - i : i);
    std::copy_n(&given[2 * i], 2, &paddings[2 * axis]);
  }
  return paddings;
}

absl::StatusOr<Type> Padded(const OpView& op, Type x) {
  const Dims paddings = Paddings(op, x.rank());
  const std::string_view mode = PadMode(op);
  const bool constant = mode == "constant";
  OARLOCK_REQUIRE(
      constant || mode == "reflect" || mode == "replicate" || mode == "edge" || mode == "circular",
      "mode '", mode, "' is unknown");
  Dims dims = x.dims();
  for (int i = 0; i < 2 * x.rank(); ++i) {
    const int64_t padding = paddings[i];
    const Dim length = x.dim(i / 2);
    Dim& dim = dims[i / 2];
    if (padding == 0) continue;
    const DimExpr added = OfElement(padding);
    const DimExpr padded = OfDim(dim) + added;
    const DimExpr source = mode == "reflect" ? added + 1 : 1;
    const bool has_source = constant || IsSymbol(padding) || DemandAtLeast(OfDim(length), source);
    OARLOCK_REQUIRE(has_source && padding < INT32_MAX && DemandAtLeast(padded, 0), "axis ", i / 2,
                    " of ", x, " cannot be padded by ", added);
    dim = padded.dim();
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> Unpadded(const OpView& op, Type out) {
  const Dims paddings = Paddings(op, out.rank());
  Dims dims = out.dims();
  for (int i = 0; i < 2 * out.rank(); ++i) {
    Dim& dim = dims[i / 2];
    OARLOCK_REQUIRE(paddings[i] >= 0 && DemandAtLeast(OfDim(dim), OfElement(paddings[i])), "axis ",
                    i / 2, " of ", out, " has no padding of ", paddings[i]);
    dim = (OfDim(dim) - OfElement(paddings[i])).dim();
  }
  return out.WithDims(dims);
}

absl::StatusOr<Type> Rolled(const OpView& op, Type x) {
  const Dims axes = op.Ints("axis");
  for (int64_t axis : axes) OARLOCK_RETURN_IF_ERROR(NormalizeAxis(axis, x.rank()).status());
  const std::optional<Dims> shifts = op.IntsFrom("shifts", "ShiftsTensor");
  OARLOCK_REQUIRE(!shifts || shifts->size() == std::max<size_t>(axes.size(), 1), "there are ",
                  shifts->size(), " shifts for ", axes.size(), " axes");
  return x;
}

absl::StatusOr<Type> Interleaved(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("dim"), x.rank()));
  const bool listed = op.Has("RepeatsTensor");
  if (listed) {
    OARLOCK_RETURN_IF_ERROR(RequireIndex(op, "RepeatsTensor"));
    OARLOCK_RETURN_IF_ERROR(
        RequireSize(op, "RepeatsTensor", op.Input("RepeatsTensor").dtype(), x.dim(axis)));
  }
  DimExpr sum = 0;
  for (int64_t count : op.IntsFrom("Repeats", "RepeatsTensor").value_or(Dims{SymbolDim(0)})) {
    OARLOCK_REQUIRE(IsSymbol(count) || (count >= 0 && count < INT32_MAX), "a repeat count is ",
                    count);
    sum = sum + OfElement(count);
  }
  Dims dims = x.dims();
  dims[axis] = (listed ? sum : OfDim(dims[axis]) * sum).dim();
  return x.WithDims(dims);
}

Term Wrapped(Term positions, const Size& length) { return (positions % length + length) % length; }

// Negative paddings crop.
Term PadWith(Term x, const Shape& paddings, const Arg& value) {
  Shape before;
  Shape after;
  Shape starts;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size* pair = &paddings[2 * axis];
    before.push_back(Max(pair[0], 0));
    after.push_back(Max(pair[1], 0));
    starts.push_back(before.back() - pair[0]);
    shape.push_back(after.back() - pair[1]);
  }
  x = Pad(x, value, before, after);
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = Length(x, axis) - starts[axis] - shape[axis];
  return Slice(x, starts, shape);
}

Term PadAsListed(const OpTerms& op, Term x) {
  const Shape paddings =
      ForAllAxes(op, x.rank(), [&](size_t) { return SizesFrom(op, "paddings", "Paddings"); });
  const std::string_view mode = PadMode(op);
  if (mode == "constant") {
    const std::string_view value = op.type().starts_with("pad3d") ? "value" : "pad_value";
    return PadWith(x, paddings, NumberFrom(op, x.dtype(), value));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size* pair = &paddings[2 * axis];
    if (pair[0].dim() == 0 && pair[1].dim() == 0) continue;
    const Size length = Length(x, axis);
    const Term at = Iota(op, {pair[0] + length + pair[1]}) - pair[0];
    const Term sources = mode == "reflect"    ? length - 1 - Abs(length - 1 - Abs(at))
                         : mode == "circular" ? Wrapped(at, length)
                                              : Clamp(at, 0, length - 1);
    x = Gather(x, {sources}, axis);
  }
  return x;
}

Term Unpad(const OpTerms& op, Term dy) {
  Shape paddings = SizesFrom(op, "paddings");
  for (Size& padding : paddings) padding = 0 - padding;
  return PadWith(dy, paddings, 0);
}

// One for each axis; none stands for zeros.
Shape CropOffsets(const OpTerms& op, Term x) {
  const Shape offsets = SizesFrom(op, "offsets", "Offsets", "OffsetsTensor");
  Require(offsets.empty() || std::ssize(offsets) == x.rank(), "there are ", offsets.size(),
          " offsets for ", x.type());
  return offsets.empty() ? Shape(x.rank(), 0) : offsets;
}

// A size of -1 reaches to the end. The gradient op has the shape in Out@GRAD.
Term Crop(const OpTerms& op, Term x) {
  const Shape offsets = CropOffsets(op, x);
  for (std::string_view slot : {"Out@GRAD", "Y"}) {
    if (op.Has(slot)) return Slice(x, offsets, ShapeOf(op.In(slot)));
  }
  Shape shape = SizesFrom(op, "shape", "Shape", "ShapeTensor");
  Require(std::ssize(shape) == x.rank(), "there are ", shape.size(), " sizes for ", x.type());
  for (int axis = 0; axis < x.rank(); ++axis)
    shape[axis] = IfEqual(shape[axis], -1, Length(x, axis) - offsets[axis], shape[axis]);
  return Slice(x, offsets, shape);
}

// Without axes, the elements roll as one vector.
Term Roll(const OpTerms& op, Term x) {
  const Shape shifts = SizesFrom(op, "shifts", "ShiftsTensor");
  Dims axes = op.Ints("axis");
  Term rolled = axes.empty() ? Flatten(x) : x;
  axes.resize(shifts.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size length = Length(rolled, axes[i]);
    rolled = Gather(rolled, {Wrapped(Iota(op, {length}) - shifts[i], length)}, axes[i]);
  }
  return Reshape(rolled, ShapeOf(x));
}

Term Interleave(const OpTerms& op, Term x) {
  const int axis = x.Axis(op.Int("dim"));
  if (!op.Has("RepeatsTensor")) {
    const Size repeats = SizeFrom(op, "Repeats");
    Shape shape = ShapeOf(x);
    shape.insert(shape.begin() + axis + 1, repeats);
    return ReshapeAxes(BroadcastTo(Unsqueeze(x, axis + 1), shape), axis, axis + 2,
                       {Length(x, axis) * repeats});
  }
  // The source of a position is the number of runs that end at or before it.
  const Term repeats = Convert(Flatten(op.In("RepeatsTensor")), DType::kI64);
  const Dim known = OrRaise(Interleaved(op, x.type())).dim(axis);
  const Size total = IsKnown(known) ? Size(known) : Size(Sum(repeats, {0}));
  const Term ends = Scatter(Full(op, 0, DType::kI64, {total + 1}),
                            {Scan(repeats, Combine::kAdd, 0)}, 1, Combine::kAdd);
  return Gather(x, {SliceAxis(Scan(ends, Combine::kAdd, 0), 0, 0, total)}, axis);
}

void DefineImagePad(std::string_view type, std::string_view value, const char* format) {
  Define(type)
      .In("X Paddings?")
      .Out("Out")
      .Attr("paddings", AttrKind::kInts)
      .Attr("mode", "constant")
      .Attr(value, 0.0)
      .Attr("data_format", format)
      .SetupData("Paddings")
      .Infer(Forward(Padded))
      .Body(Applying(PadAsListed))
      .Differentiable();
  DefineGradient(type, Padded)
      .Body(LinearGradient(PadAsListed))
      .In("Paddings?")
      .SetupData("Paddings");
}

}  // namespace

Dims Paddings(const OpView& op, int rank) {
  return ForAllAxes(op, rank, [&](size_t count) {
    return op.IntsFrom("paddings", "Paddings").value_or(Dims(count, SymbolDim(0)));
  });
}

std::string_view PadMode(const OpView& op) {
  const bool has_modes = op.op().schema()->FindDeclared("mode");
  return has_modes && !op.String("mode").empty() ? op.String("mode") : "constant";
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  Define("pad")
      .In("X")
      .Out("Out")
      .RequiredAttr("paddings", kInts)
      .Attr("pad_value", 0.0)
      .Infer(Forward(Padded))
      .Body(Applying(PadAsListed))
      .Differentiable();
  DefineWithAttrsOf("pad_grad", "pad")
      .In("Out@GRAD")
      .Out("X@GRAD")
      .Infer(Forward(Unpadded, "Out@GRAD", "X@GRAD"))
      .Body(Applying(Unpad, "Out@GRAD", "X@GRAD"));
  DefineImagePad("pad2d", "pad_value", "NCHW");
  DefineImagePad("pad3d", "value", "NCDHW");

  const auto define_crop = [](std::string_view type, std::string_view inputs) -> Schema& {
    return Define(type).In(inputs).Out("Out").Attr("offsets", kInts).Attr("shape", kInts);
  };
  DefineLinear(define_crop("crop", "X Y? Offsets?").ShapeOnly("Y").SetupData("Offsets"), Crop,
               "X Offsets?")
      .SetupData("Offsets");
  DefineLinear(define_crop("crop_tensor", "X Shape? ShapeTensor* Offsets? OffsetsTensor*")
                   .SetupData("Shape ShapeTensor Offsets OffsetsTensor"),
               Crop, "X Offsets? OffsetsTensor*")
      .SetupData("Offsets OffsetsTensor");

  Define("roll")
      .In("X ShiftsTensor?")
      .Out("Out")
      .Attr("shifts", kLongs)
      .Attr("axis", kLongs)
      .SetupData("ShiftsTensor")
      .Infer(Forward(Rolled))
      .Body(Applying(Roll))
      .Differentiable();
  DefineGradient("roll", Rolled)
      .Body(LinearGradient(Roll))
      .In("ShiftsTensor?")
      .SetupData("ShiftsTensor");

  Define("repeat_interleave")
      .In("X RepeatsTensor?")
      .Out("Out")
      .Attr("Repeats", 0)
      .Attr("dim", 0)
      .SetupData("RepeatsTensor")
      .Infer(Forward(Interleaved))
      .Body(Applying(Interleave))
      .Differentiable();
  DefineGradient("repeat_interleave", Interleaved)
      .Body(LinearGradient(Interleave))
      .In("RepeatsTensor?")
      .SetupData("RepeatsTensor");
}

}  // namespace oarlock::tensor_ops
