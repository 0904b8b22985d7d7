// Ops that read or write evenly spaced elements.
#include "ops/paddle/slice.h"

#include <algorithm>

#include "ir/axis_rule.h"
#include "ops/paddle/creation.h"
#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

struct Range {
  int64_t start = 0;
  Dim count = kDynamic;
  int64_t step = 1;
  bool dropped = false;  // From the result's dimensions.
  bool placed = true;    // If not, only its count is known.
};

// Python's rule, except that with a negative step an end of -1 lies before the first element.
Range Clamped(Dim length, int64_t start, int64_t end, int64_t step) {
  if (start < 0) start = std::max<int64_t>(start + length, 0);
  if (end < (step > 0 ? 0 : -1)) end += length;
  if (step > 0) {
    const int64_t span = std::clamp<int64_t>(end, 0, length) - std::min(start, length);
    return {start, span > 0 ? (span - 1) / step + 1 : 0, step};
  }
  start = std::min(start, length - 1);
  const int64_t span = start - std::clamp<int64_t>(end, -1, length);
  return {start, span > 0 ? (span - 1) / -step + 1 : 0, step};
}

// The same for open sizes, whose signs must be known.
DimExpr OpenCount(DimExpr length, DimExpr start, DimExpr end, int64_t step) {
  const DimExpr lowest = step > 0 ? 0 : -1;
  const auto position = [&](DimExpr bound, DimExpr least) {
    // Programs write the largest integers for "to the end".
    if (bound.element() >= INT32_MAX) return length;
    if (bound.is_number() && bound.element() <= -INT32_MAX) return least;
    if (MustBeAtLeast(bound, least)) return bound;
    if (MustBeAtLeast(least - 1, bound)) return Max(bound + length, least);
    return DimExpr::Unknown();
  };
  if (step == 1 && end.element() >= INT32_MAX && MustBeAtLeast(-1, start))
    return Min(length, 0 - start);
  start = position(start, 0);
  end = position(end, lowest);
  const DimExpr span = step > 0 ? Min(end - start, length - start) : Min(start, length - 1) - end;
  const DimExpr stride = OfElement(std::abs(step));
  return (Max(span, 0) + stride - 1) / stride;
}

Range RangeOf(Dim length, int64_t start, int64_t end, int64_t step, bool dropped) {
  // x[i] is stored as i:i+1, which for the last element is -1:0.
  if (dropped && start == -1 && end == 0) end = IsKnown(length) ? length : INT32_MAX;
  if (IsKnown(length) && !IsSymbol(start) && !IsSymbol(end) && !IsSymbol(step))
    return Clamped(length, start, end, step);
  if (IsSymbol(step)) return {.placed = false};
  return {.count = OpenCount(OfDim(length), OfElement(start), OfElement(end), step).dim(),
          .placed = false};
}

bool IsAssignment(const OpView& op) { return op.type().starts_with("set_value"); }
bool IsStrided(const OpView& op) { return op.type().starts_with("strided_slice"); }
Dims DroppedAxes(const OpView& op) {
  return op.Ints(IsAssignment(op) ? "decrease_axes" : "decrease_axis");
}

// A range for each axis of `x`.
absl::StatusOr<std::vector<Range>> Ranges(const OpView& op, Type x) {
  const Dims axes = op.Ints("axes");
  const Dims unknown(axes.size(), SymbolDim(0));
  const Dims starts = op.IntsFrom("starts", "StartsTensor", "StartsTensorList").value_or(unknown);
  const Dims ends = op.IntsFrom("ends", "EndsTensor", "EndsTensorList").value_or(unknown);
  Dims steps;
  if (IsAssignment(op)) steps = op.IntsFrom("steps", "", "StepsTensorList").value_or(unknown);
  if (IsStrided(op))
    steps = op.IntsFrom("strides", "StridesTensor", "StridesTensorList").value_or(unknown);
  if (steps.empty()) steps.assign(axes.size(), 1);
  OARLOCK_REQUIRE(
      starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
      "axes, starts, ends and steps differ in length");

  std::vector<Range> ranges;
  for (Dim dim : x.dims()) ranges.push_back({.count = dim});
  for (int64_t listed : DroppedAxes(op)) {
    OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(listed, x.rank()));
    ranges[axis].dropped = true;
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(axes[i], x.rank()));
    OARLOCK_REQUIRE(steps[i] != 0, "the step along axis ", axis, " is 0");
    const bool dropped = ranges[axis].dropped;
    ranges[axis] = RangeOf(x.dim(axis), starts[i], ends[i], steps[i], dropped);
    ranges[axis].dropped = dropped;
  }
  return ranges;
}

absl::StatusOr<Type> Sliced(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Range> ranges, Ranges(op, x));
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Range& range = ranges[axis];
    OARLOCK_REQUIRE(!range.dropped || Equate(range.count, 1), "the index along axis ", axis,
                    " picks ", range.count, " elements of ", x, ", but must pick one");
    if (!range.dropped) dims.push_back(range.count);
  }
  return x.WithDims(dims);
}

absl::Status InferSlice(ShapeContext& op) {
  const Type x = op.Input("Input");
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Sliced(op, x));
  op.Set("Out", out);
  const std::optional<Dims> contents = ShapeContents(op, "Input");
  if (!contents || x.rank() != 1) return absl::OkStatus();
  const Range range = Ranges(op, x)->front();
  if (!range.placed) return absl::OkStatus();
  Dims picked(range.count);
  for (int64_t i = 0; i < range.count; ++i) picked[i] = (*contents)[range.start + i * range.step];
  op.SetContents(picked);
  return absl::OkStatus();
}

std::vector<int64_t> SliceOffset(const OpView& op) {
  const Type x = op.Input("Input");
  const absl::StatusOr<std::vector<Range>> ranges = Ranges(op, x);
  const auto known = [](const Range& range) { return range.placed && IsKnown(range.count); };
  if (!ranges.ok() || !std::ranges::all_of(*ranges, known)) return {};
  return RunOffsets({SliceSelection(op, x)}, x.dtype());
}

// What a value must broadcast to: the slice, with an axis of length 1 for each None in its index.
absl::StatusOr<Dims> AssignedDims(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Type slice, Sliced(op, x));
  const std::vector<Range> ranges = *Ranges(op, x);
  const Dims new_axes = op.Ints("none_axes");
  Dims dims;
  size_t next = 0;
  int kept = 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (; next < new_axes.size() && new_axes[next] <= axis; ++next) dims.push_back(1);
    if (!ranges[axis].dropped) dims.push_back(slice.dim(kept++));
  }
  dims.insert(dims.end(), new_axes.size() - next, 1);
  return dims;
}

absl::Status CheckAssignment(const OpView& op, Type x) {
  OARLOCK_ASSIGN_OR_RETURN(const Dims target, AssignedDims(op, x));
  Dims dims = op.Input("ValueTensor").dims();
  if (!op.Has("ValueTensor")) {
    OARLOCK_ASSIGN_OR_RETURN(dims, AsDims(op.Ints("shape")));
  }
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "ValueTensor", x.dtype(), dims));
  for (size_t i = 1; i <= dims.size(); ++i) {
    const Dim dim = dims[dims.size() - i];
    OARLOCK_REQUIRE(dim == 1 || MayEqual(dim, i <= target.size() ? target[target.size() - i] : 1),
                    "a value of shape ", ToString(dims), " does not fill a slice of shape ",
                    ToString(target));
  }
  return absl::OkStatus();
}

absl::Status InferSetValue(ShapeContext& op) {
  op.Set("Out", op.Input("Input"));
  return CheckAssignment(op, op.Input("Input"));
}

absl::Status InferSetValueGrad(ShapeContext& op) {
  op.Set("Input@GRAD", op.Input("Out@GRAD"));
  op.Set("ValueTensor@GRAD", op.Input("ValueTensor"));
  return CheckAssignment(op, op.Input("Out@GRAD"));
}

// A Range whose numbers the program may compute.
struct OpenRange {
  Term Positions(Emitter& emitter) const { return Iota(emitter, {count}) * step + start; }

  Size start = 0;
  Size count = 0;
  Size step = 1;
  bool dropped = false;
};

OpenRange OpenRangeOf(const Size& length, Size start, Size end, Size step, bool dropped) {
  // Programs write the largest integers for "to the end".
  for (Size* size : {&start, &end, &step}) {
    if (size->known()) *size = Min(Max(*size, -kMaxTensorBytes), kMaxTensorBytes);
  }
  const bool to_end = MustEqual(end, length) || (!length.known() && end.dim() >= INT32_MAX);
  if (!dropped && to_end && start.dim() == 0 && step.dim() == 1) return {0, length};
  const Size lowest = IfLess(step, 0, -1, 0);
  if (start.dim() != 0 || lowest.dim() != 0)
    start = IfLess(start, 0, Max(start + length, 0), start);
  if (dropped) return {IfLess(step, 0, Min(start, length - 1), start), 1, 1, true};
  if (start.dim() != 0 || lowest.dim() != 0) start = Min(start, length + lowest);
  end = Min(IfLess(end, lowest, Max(end + length, lowest), end), length);
  const Size stride = Max(step, 0 - step);
  const Size span = Max(IfLess(step, 0, start - end, end - start), 0);
  return {start, (span + (stride - 1)) / stride, step};
}

std::vector<OpenRange> OpenRanges(const OpTerms& op, Term x) {
  const Dims axes = op.Ints("axes");
  const Shape starts = SizesFrom(op, "starts", "StartsTensor", "StartsTensorList");
  const Shape ends = SizesFrom(op, "ends", "EndsTensor", "EndsTensorList");
  Shape steps;
  if (IsAssignment(op)) steps = SizesFrom(op, "steps", "", "StepsTensorList");
  if (IsStrided(op)) steps = SizesFrom(op, "strides", "StridesTensor", "StridesTensorList");
  steps.resize(axes.size(), 1);
  std::vector<OpenRange> ranges;
  for (const Size& length : ShapeOf(x)) ranges.push_back({.count = length});
  for (int64_t axis : DroppedAxes(op)) ranges[x.Axis(axis)].dropped = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    OpenRange& range = ranges[x.Axis(axes[i])];
    range = OpenRangeOf(Length(x, axes[i]), starts[i], ends[i], steps[i], range.dropped);
  }
  return ranges;
}

Term SliceAsListed(const OpTerms& op, Term x) {
  Shape starts;
  Shape counts;
  Shape kept;
  Dims steps;
  Dims reversed;
  for (OpenRange range : OpenRanges(op, x)) {
    const int axis = static_cast<int>(starts.size());
    if (!range.step.known()) {
      x = Gather(x, {range.Positions(op)}, axis);
      range = {0, range.count};
    }
    const int64_t step = range.step.number();
    if (step < 0) reversed.push_back(axis);
    starts.push_back(step < 0 ? range.start + (range.count - 1) * step : range.start);
    counts.push_back(range.count);
    steps.push_back(std::abs(step));
    if (!range.dropped) kept.push_back(range.count);
  }
  return Reshape(Reverse(Slice(x, starts, counts, steps), reversed), kept);
}

Term Assign(const OpTerms& op, Term x, Term value) {
  const std::vector<OpenRange> ranges = OpenRanges(op, x);
  const Dims new_axes = op.Ints("none_axes");
  auto next = new_axes.begin();
  Shape counts;
  Shape filled;  // As AssignedDims.
  for (const OpenRange& range : ranges) {
    for (; next != new_axes.end() && *next <= std::ssize(counts); ++next) filled.emplace_back(1);
    if (!range.dropped) filled.push_back(range.count);
    counts.push_back(range.count);
  }
  filled.insert(filled.end(), new_axes.end() - next, 1);
  value = Reshape(BroadcastTo(AtMostRank(value, static_cast<int>(filled.size())), filled), counts);
  Terms indices;
  for (const OpenRange& range : ranges)
    indices.push_back(BroadcastTo(range.Positions(op), counts, {std::ssize(indices)}));
  return indices.empty() ? value : Scatter(x, indices, value, Combine::kSet);
}

Term SetValue(const OpTerms& op, Term x) {
  return Assign(op, x, op.Has("ValueTensor") ? op.In("ValueTensor") : ListedTerm(op, x.dtype()));
}

void SetValueGradient(BodyContext& op) {
  const Term dy = op.In("Out@GRAD");
  const Shape value = op.Has("ValueTensor") ? ShapeOf(op.In("ValueTensor")) : Shape();
  const Terms gradients = LinearGradients(dy, {ShapeOf(dy), value},
                                          [&](const Terms& x) { return Assign(op, x[0], x[1]); });
  op.Set("Input@GRAD", gradients[0]);
  if (op.Has("ValueTensor")) op.Set("ValueTensor@GRAD", gradients[1]);
}

// Adds the operands that override the attributes of these names.
Schema& WithBounds(Schema& schema, std::initializer_list<std::string_view> names) {
  for (std::string_view name : names) {
    const std::string tensor = absl::StrCat(name, "Tensor");
    if (!schema.type.str().starts_with("set_value")) schema.In(tensor + "?").SetupData(tensor);
    schema.In(tensor + "List*").SetupData(tensor + "List");
  }
  return schema;
}

Schema& DefineSlice(std::string_view type) {
  using enum AttrKind;
  return Define(type)
      .Is(Trait::kLooksUp)
      .Is(Trait::kRoundsAsStored)
      .In("Input")
      .Out("Out")
      .RequiredAttr("axes", kInts)
      .Attr("starts", kInts)
      .Attr("ends", kInts)
      .Attr("infer_flags", kInts)
      .Attr("decrease_axis", kInts)
      .Infer(InferSlice)
      .Body(Applying(SliceAsListed, "Input"))
      .View("Input", "Out", SliceOffset)
      .Differentiable();
}

}  // namespace

Selection SliceSelection(const OpView& op, Type x) {
  const std::vector<Range> ranges = *Ranges(op, x);
  Selection selection = Selection::Whole(x.dims());
  for (int axis = 0; axis < x.rank(); ++axis) {
    selection.Narrow(axis, ranges[axis].start, ranges[axis].count, ranges[axis].step);
  }
  return selection;
}

Selection AssignedSelection(const OpView& op, Type x, const Dims& dims) {
  return Selection::Broadcast(dims, *AssignedDims(op, x));
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  static constexpr AxisRule kAxes = {
      .carried = "Input Out",
      .unmoved = "StartsTensor EndsTensor StartsTensorList EndsTensorList",
      .axes_attr = "axes",
      .when = [](const OpView& op) { return op.Ints("decrease_axis").empty(); }};
  const BodyRule gradient = LinearGradient(SliceAsListed, "Input");
  WithBounds(DefineSlice("slice").Axes(kAxes), {"Starts", "Ends"});
  WithBounds(DefineGradient("slice", Sliced, "Input").Body(gradient).Axes(kAxes),
             {"Starts", "Ends"});
  WithBounds(DefineSlice("strided_slice").Attr("strides", kInts), {"Starts", "Ends", "Strides"});
  WithBounds(DefineGradient("strided_slice", Sliced, "Input").Body(gradient),
             {"Starts", "Ends", "Strides"});

  Schema& set_value = Define("set_value")
                          .In("Input ValueTensor?")
                          .Out("Out")
                          .Attr("dtype", 5)
                          .RequiredAttr("axes", kLongs)
                          .Attr("values", kScalars)
                          .Infer(InferSetValue)
                          .Body(Applying(SetValue, "Input"))
                          .Is(Trait::kRoundsAsStored)
                          .InPlace("Input", "Out")
                          .Differentiable();
  for (std::string_view name : {"starts", "ends", "steps", "decrease_axes", "none_axes", "shape"}) {
    set_value.Attr(name, kLongs);
  }
  WithBounds(WithListedValues(set_value), {"Starts", "Ends", "Steps"});
  WithBounds(DefineWithAttrsOf("set_value_grad", "set_value")
                 .In("Out@GRAD ValueTensor?")
                 .Out("Input@GRAD ValueTensor@GRAD")
                 .ShapeOnly("ValueTensor")
                 .Infer(InferSetValueGrad)
                 .Body(SetValueGradient)
                 .InPlace("Out@GRAD", "Input@GRAD"),
             {"Starts", "Ends", "Steps"});
}

}  // namespace oarlock::tensor_ops
