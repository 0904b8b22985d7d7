// The primitives that take a part of a tensor, or put one together: slice, pad and concat.
#include <algorithm>

#include "ops/prim/define.h"
#include "ops/prim/selection.h"

namespace oarlock {
namespace {

using prim::HasShape;
using prim::Shaped;
using prim::SizeContents;

bool AllAre(const Shape& sizes, int64_t number) {
  return std::ranges::all_of(sizes,
                             [&](const Size& size) { return MustEqual(size, Size(number)); });
}

// An attribute with an element for each axis, which may be left out if all are `usual`.
Dims PerAxis(const OpView& op, std::string_view attr, int64_t usual) {
  const size_t rank = op.Input("X").rank();
  const Dims values = op.Ints(attr);
  const auto fits = [&](int64_t value) { return value >= usual && value <= kMaxTensorBytes; };
  Require((values.empty() || values.size() == rank) && std::ranges::all_of(values, fits), attr,
          " must have an element of at least ", usual, " for each axis");
  return values.empty() ? Dims(rank, usual) : values;
}

Type InferSlice(ShapeContext& op) {
  const Type x = op.Input("X");
  const Dims starts = ListedDims(op, "starts", "Starts");
  const Dims dims = ListedDims(op, "shape", "Sizes");
  const Dims steps = PerAxis(op, "steps", 1);
  bool fits = std::ssize(starts) == x.rank() && std::ssize(dims) == x.rank();
  for (int i = 0; fits && i < x.rank(); ++i) {
    if (!IsKnown(x.dim(i)) || !IsKnown(starts[i]) || dims[i] <= 0) continue;
    fits = starts[i] < x.dim(i) && dims[i] - 1 <= (x.dim(i) - 1 - starts[i]) / steps[i];
  }
  if (!fits)
    Raise(Invalid("a slice of ", ToString(dims), " at ", ToString(starts), " lies outside ", x));
  const std::optional<Dims> contents = x.rank() == 1 ? SizeContents(op) : std::nullopt;
  if (contents && IsKnown(starts[0]) && IsKnown(dims[0])) {
    Dims picked;
    for (Dim i = 0; i < dims[0]; ++i) picked.push_back((*contents)[starts[0] + i * steps[0]]);
    op.SetContents(picked);
  }
  return x.WithDims(dims);
}

std::vector<int64_t> SliceOffset(const OpView& op) {
  const Dims starts = ListedDims(op, "starts", "Starts");
  const Dims steps = PerAxis(op, "steps", 1);
  if (!std::ranges::all_of(starts, IsKnown)) return {};
  auto slice = tensor_ops::Selection::Whole(op.Input("X").dims());
  for (int axis = 0; axis < std::ssize(starts); ++axis)
    slice.Narrow(axis, starts[axis], op.Output("Out").dim(axis), steps[axis]);
  return tensor_ops::RunOffsets({slice}, op.Input("X").dtype());
}

// From the first of `count` elements that lie `step` apart to the last.
Size Span(const Size& count, int64_t step) {
  return step == 1 ? count : Max((count - 1) * step + 1, 0);
}

void SliceGradient(GradientContext& op) {
  const Term x = op.In("X");
  Shape before = ListedSizes(op, "starts", "Starts");
  Dims between = PerAxis(op, "steps", 1);
  Shape after;
  for (int axis = 0; axis < x.rank(); ++axis) {
    before[axis] = Min(before[axis], Length(x, axis));  // An empty slice may start anywhere.
    after.push_back(Length(x, axis) - before[axis] - Span(Length(op.Out(), axis), between[axis]--));
  }
  op.Give("X", Reshape(Pad(op.Gradient(), 0, before, after, between), ShapeOf(x)));
}

Type InferPad(ShapeContext& op) {
  const Type x = op.Input("X");
  const Dims before = ListedDims(op, "before", "Before");
  const Dims after = ListedDims(op, "after", "After");
  const Dims between = PerAxis(op, "between", 0);
  Require(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
          "there must be two widths for each axis of ", x);
  Require(op.Input("Value") == x.WithDims({}), "the value ", op.Input("Value"), " does not fit ",
          x);
  Dims dims = x.dims();
  for (int i = 0; i < x.rank(); ++i) {
    if (before[i] == 0 && after[i] == 0 && between[i] == 0) continue;
    const DimExpr gaps = Max(OfDim(dims[i]) - 1, 0) * OfElement(between[i]);
    dims[i] = (OfElement(before[i]) + OfDim(dims[i]) + gaps + OfElement(after[i])).dim();
  }
  return x.WithDims(dims);
}

void PadGradient(GradientContext& op) {
  const Term x = op.In("X");
  const Term dy = op.Gradient();
  const Shape before = ListedSizes(op, "before", "Before");
  Dims steps = PerAxis(op, "between", 0);
  const Term padding = Pad(Full(op, 0, DType::kBool, ShapeOf(x)), 1, before,
                           ListedSizes(op, "after", "After"), steps);
  op.Give("Value", Sum(Select(padding, dy, 0), AllAxes(dy)));
  for (int64_t& step : steps) ++step;
  op.Give("X", Slice(dy, before, ShapeOf(x), steps));
}

Type InferConcat(ShapeContext& op) {
  const std::vector<Type> parts = op.Inputs("X");
  Require(!parts.empty() && std::ranges::count(parts, Type()) == 0, "an operand is missing");
  const int axis = prim::AxisAttr(op, parts[0].rank());
  Dims dims = parts[0].dims();
  DimExpr length = 0;
  std::optional<Dims> joined = dims.size() == 1 ? std::optional(Dims()) : std::nullopt;
  for (int i = 0; i < std::ssize(parts); ++i) {
    prim::RequireSameElements(parts[0], parts[i]);
    Require(parts[i].rank() == parts[0].rank(), "cannot join ", parts[0], " and ", parts[i]);
    const Dim own = dims[axis] = parts[i].dim(axis);
    dims = prim::Merged(dims, parts[i].dims());
    length = length + OfDim(own);
    const std::optional<Dims> contents = joined ? SizeContents(op, i) : std::nullopt;
    if (contents) joined->insert(joined->end(), contents->begin(), contents->end());
    if (!contents) joined.reset();
  }
  if (joined) op.SetContents(*joined);
  dims[axis] = length.dim();
  return parts[0].WithDims(dims);
}

std::vector<int64_t> PartOffsets(const OpView& op) {
  if (Product(op.Output("Out").dims(), 0, op.Int("axis")) != 1) return {};
  std::vector<int64_t> offsets = {0};
  for (Type part : op.Inputs("X")) offsets.push_back(offsets.back() + part.byte_size());
  offsets.pop_back();
  return offsets;
}

void ConcatGradient(GradientContext& op) {
  const int64_t axis = op.Int("axis");
  Size start = 0;
  for (int i = 0; i < op.InputCount("X"); ++i) {
    const Size length = Length(op.In("X", i), axis);
    op.Give("X", i, SliceAxis(op.Gradient(), axis, start, length));
    start = start + length;
  }
}

}  // namespace

Term Slice(Term x, const Shape& starts, const Shape& shape, const Dims& steps) {
  const bool dense = AllAre(AsShape(steps), 1);
  if (dense && AllAre(starts, 0) && HasShape(x, shape)) return x;
  OpSpec spec("prim.slice");
  SetSizes(spec, "starts", "Starts", starts);
  if (!dense) spec.Attr("steps", steps);
  return Shaped(std::move(spec), x, shape);
}

Term SliceAxis(Term x, int64_t axis, const Size& start, const Size& count, int64_t step) {
  const int position = x.Axis(axis);
  Shape starts(x.rank(), 0);
  Shape shape = ShapeOf(x);
  Dims steps(x.rank(), 1);
  starts[position] = start;
  shape[position] = count;
  steps[position] = step;
  return Slice(x, starts, shape, steps);
}

Term Pick(Term x, int64_t axis, const Size& position) {
  return Squeeze(SliceAxis(x, axis, position, 1), axis);
}

Term Pad(Term x, const Arg& value, const Shape& before, const Shape& after, const Dims& between) {
  const bool dense = AllAre(AsShape(between), 0);
  if (dense && AllAre(before, 0) && AllAre(after, 0)) return x;
  OpSpec spec("prim.pad");
  spec.In("X", x.get()).In("Value", Full(x.emitter(), value, x.dtype()).get());
  SetSizes(spec, "before", "Before", before);
  SetSizes(spec, "after", "After", after);
  if (!dense) spec.Attr("between", between);
  return x.emitter().Emit(std::move(spec)).main();
}

Term PadAxis(Term x, int64_t axis, const Size& before, const Size& after, const Arg& value) {
  Shape befores(x.rank(), 0);
  Shape afters(x.rank(), 0);
  befores[x.Axis(axis)] = before;
  afters[x.Axis(axis)] = after;
  return Pad(x, value, befores, afters);
}

Term Concat(const Terms& parts, int64_t axis) {
  Require(!parts.empty(), "there is nothing to join");
  const int position = parts[0].Axis(axis);
  if (parts.size() == 1) return parts[0];
  return parts[0].emitter().Call("prim.concat", parts, {{"axis", position}});
}

Term Stack(const Terms& parts, int64_t axis) {
  Terms raised;
  for (Term part : parts) raised.push_back(Unsqueeze(part, axis));
  return Concat(raised, axis);
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  using prim::DefinePrimitive;
  DefinePrimitive("slice", "X Starts* Sizes*", InferSlice)
      .SetupData("Starts Sizes")
      .RequiredAttr("starts", kLongs)
      .RequiredAttr("shape", kLongs)
      .Attr("steps", kLongs)
      .View("X", "Out", SliceOffset)
      .Gradient(SliceGradient);
  DefinePrimitive("pad", "X Value Before* After*", InferPad)
      .SetupData("Before After")
      .RequiredAttr("before", kLongs)
      .RequiredAttr("after", kLongs)
      .Attr("between", kLongs)
      .Gradient(PadGradient);
  DefinePrimitive("concat", "X*", InferConcat)
      .Attr("axis", 0)
      .Parts("X", "Out", PartOffsets)
      .Gradient(ConcatGradient);
}

}  // namespace oarlock
