// Ops that join tensors or take one apart.
#include "ops/paddle/concat.h"

#include <algorithm>

#include "ir/axis_rule.h"
#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

// Programs from before 0-D tensors concatenate what are now scalars.
Dims AtLeastVector(Type type) { return type.rank() == 0 ? Dims{1} : type.dims(); }

absl::StatusOr<Type> Concatenated(const OpView& op) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Type> parts, UniformInputs(op, "X"));
  Dims dims = AtLeastVector(parts[0]);
  const std::optional<int64_t> given = op.IntFrom("axis", "AxisTensor");
  if (!given) return parts[0].WithDims(Dims(dims.size(), kDynamic));
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(*given, dims.size()));
  for (Type part : std::span(parts).subspan(1)) {
    const Dims other = AtLeastVector(part);
    bool fits = other.size() == dims.size();
    for (int i = 0; fits && i < std::ssize(dims); ++i) {
      fits = i == axis || Equate(dims[i], other[i]);
      dims[i] = i == axis ? (OfDim(dims[i]) + OfDim(other[i])).dim() : Merged(dims[i], other[i]);
    }
    OARLOCK_REQUIRE(fits, parts[0], " and ", part, " do not join along axis ", axis);
  }
  return parts[0].WithDims(dims);
}

absl::StatusOr<Type> Stacked(const OpView& op, std::string_view slot) {
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<Type> parts, UniformInputs(op, slot));
  Dims dims = parts[0].dims();
  for (Type part : parts) {
    OARLOCK_REQUIRE(Equate(dims, part.dims()), parts[0], " and ", part, " do not stack");
    std::ranges::transform(dims, part.dims(), dims.begin(), Merged);
  }
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("axis"), dims.size() + 1));
  dims.insert(dims.begin() + axis, std::ssize(parts));
  return parts[0].WithDims(dims);
}

void JoinContents(ShapeContext& op, Type out) {
  if (!out.IsStatic() || out.size() > kMaxRank) return;
  const absl::StatusOr<int> axis = NormalizeAxis(*op.IntFrom("axis", "AxisTensor"), out.rank());
  if (Product(out.dims(), 0, *axis) != 1) return;
  Dims contents;
  for (int i = 0; i < op.InputCount("X"); ++i) {
    const std::optional<Dims> part = ShapeContents(op, "X", i);
    if (!part) return;
    contents.insert(contents.end(), part->begin(), part->end());
  }
  op.SetContents(contents);
}

absl::Status InferConcat(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Concatenated(op));
  op.Set("Out", out);
  JoinContents(op, out);
  return absl::OkStatus();
}

absl::Status InferConcatGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Concatenated(op));
  OARLOCK_RETURN_IF_ERROR(RequireType(op, "Out@GRAD", out.dtype(), out.dims()));
  OARLOCK_REQUIRE(op.OutputCount("X@GRAD") <= op.InputCount("X"), "X@GRAD is longer than X");
  for (int i = 0; i < op.InputCount("X"); ++i) op.Set("X@GRAD", i, op.Input("X", i));
  return absl::OkStatus();
}

absl::Status InferStack(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Stacked(op, "X"));
  op.Set("Y", out);
  JoinContents(op, out);
  return absl::OkStatus();
}

absl::Status InferUnstackGrad(ShapeContext& op) {
  OARLOCK_ASSIGN_OR_RETURN(const Type out, Stacked(op, "Y@GRAD"));
  op.Set("X@GRAD", out);
  return absl::OkStatus();
}

ShapeRule Unstacked(std::string_view input, std::string_view output) {
  return [=](ShapeContext& op) -> absl::Status {
    const Type x = op.Input(input);
    OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(op.Int("axis"), x.rank()));
    const int count = op.OutputCount(output);
    OARLOCK_REQUIRE(Equate(x.dim(axis), count), "axis ", axis, " of ", x, " does not give ", count,
                    " results");
    Dims dims = x.dims();
    dims.erase(dims.begin() + axis);
    for (int i = 0; i < count; ++i) op.Set(output, i, x.WithDims(dims));
    return absl::OkStatus();
  };
}

absl::StatusOr<Dims> SplitLengths(const OpView& op, Dim total) {
  const int count = op.OutputCount("Out");
  Dims lengths =
      op.IntsFrom("sections", "", "SectionsTensorList").value_or(Dims(count, SymbolDim(0)));
  if (lengths.empty()) {
    OARLOCK_REQUIRE(count > 0 && op.Int("num") == count && DemandMultiple(OfDim(total), count),
                    "a length of ", OfDim(total), " does not split into ", count,
                    " results with num ", op.Int("num"));
    return Dims(count, (OfDim(total) / count).dim());
  }
  OARLOCK_REQUIRE(std::ssize(lengths) == count, "there are ", lengths.size(), " sections for ",
                  count, " results");
  const auto rest = std::ranges::find(lengths, -1) - lengths.begin();
  if (rest < count) lengths[rest] = 0;
  DimExpr sum = 0;
  for (Dim& length : lengths) {
    OARLOCK_REQUIRE(length >= 0 || IsSymbol(length), "a section has length ", length);
    OARLOCK_REQUIRE(!IsKnown(total) || length <= total, "a section is longer than ", total);
    // One that turns out to be -1 takes what is left.
    if (rest == count && !MustBeAtLeast(OfElement(length), 0)) length = kDynamic;
    sum = sum + OfDim(length);
    length = OfDim(length).dim();
  }
  OARLOCK_REQUIRE(rest < count ? DemandAtLeast(OfDim(total), sum) : Equate(sum.dim(), total),
                  "the sections add up to ", sum, ", but the axis has length ", total);
  if (rest < count) lengths[rest] = (OfDim(total) - sum).dim();
  return lengths;
}

absl::Status InferSplit(ShapeContext& op) {
  const Type x = op.Input("X");
  const std::optional<int64_t> given = op.IntFrom("axis", "AxisTensor");
  OARLOCK_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(given.value_or(0), x.rank()));
  Dims dims = given ? x.dims() : Dims(x.rank(), kDynamic);
  OARLOCK_ASSIGN_OR_RETURN(const Dims lengths, SplitLengths(op, dims[axis]));
  for (int i = 0; i < std::ssize(lengths); ++i) {
    if (given) dims[axis] = lengths[i];
    op.Set("Out", i, x.WithDims(dims));
  }
  return absl::OkStatus();
}

// The axis and the length of each part along it.
std::pair<int, Dims> Cut(const OpView& op, Type whole) {
  const int axis = *NormalizeAxis(*op.IntFrom("axis", "AxisTensor"), whole.rank());
  if (op.type() == "split") return {axis, *SplitLengths(op, whole.dim(axis))};
  if (!op.type().starts_with("concat")) return {axis, Dims(whole.dim(axis), 1)};
  Dims lengths;
  for (Type part : op.Inputs("X")) lengths.push_back(part.rank() == 0 ? 1 : part.dim(axis));
  return {axis, lengths};
}

std::vector<int64_t> PartOffsets(const OpView& op, Type whole) {
  if (!whole.IsStatic() || !op.IntFrom("axis", "AxisTensor")) return {};
  return RunOffsets(PartSelections(op, whole), whole.dtype());
}

std::vector<int64_t> OffsetInResult(const OpView& op) {
  return PartOffsets(op, op.Output(op.type() == "stack" ? "Y" : "Out"));
}

std::vector<int64_t> OffsetInOperand(const OpView& op) {
  const std::string_view slot = op.Has("Out@GRAD") ? "Out@GRAD" : op.Has("Y@GRAD") ? "Y@GRAD" : "X";
  return PartOffsets(op, op.Input(slot));
}

Term AtLeastVector(Term x) { return x.rank() == 0 ? Flatten(x) : x; }

void ConcatParts(BodyContext& op) {
  Terms parts = op.Ins("X");
  for (Term& part : parts) part = AtLeastVector(part);
  op.Set("Out", Concat(parts, KnownInt(op, "axis", "AxisTensor")));
}

void ConcatGradient(BodyContext& op) {
  const int64_t axis = KnownInt(op, "axis", "AxisTensor");
  Size start = 0;
  for (int i = 0; i < op.InputCount("X"); ++i) {
    const Term x = op.In("X", i);
    const Size length = x.rank() == 0 ? 1 : Length(x, axis);
    op.Set("X@GRAD", i, Reshape(SliceAxis(op.In("Out@GRAD"), axis, start, length), ShapeOf(x)));
    start = start + length;
  }
}

BodyRule Stacking(std::string_view input, std::string_view output) {
  return [=](BodyContext& op) { op.Set(output, Stack(op.Ins(input), op.Int("axis"))); };
}

BodyRule Unstacking(std::string_view input, std::string_view output) {
  return [=](BodyContext& op) {
    for (int i = 0; i < op.OutputCount(output); ++i)
      op.Set(output, i, Pick(op.In(input), op.Int("axis"), i));
  };
}

// A section of -1 takes what is left.
void Split(BodyContext& op) {
  const Term x = op.In("X");
  const int64_t axis = KnownInt(op, "axis", "AxisTensor");
  Shape lengths = SizesFrom(op, "sections", "", "SectionsTensorList");
  Size rest = Length(x, axis);
  for (const Size& length : lengths) rest = rest - Max(length, 0);
  for (Size& length : lengths) length = IfEqual(length, -1, rest, length);
  if (lengths.empty()) lengths.assign(op.OutputCount("Out"), rest / op.OutputCount("Out"));
  Size start = 0;
  for (int i = 0; i < std::ssize(lengths); ++i) {
    op.Set("Out", i, SliceAxis(x, axis, start, lengths[i]));
    start = start + lengths[i];
  }
}

// The same columns of each matrix in X.
Terms Columns(const BodyContext& op) {
  OrRaise(UniformInputs(op, "X"));
  Terms parts = op.Ins("X");
  for (Term& x : parts) {
    Require(x.rank() == 2 && Equate(x.dims(), op.Input("X").dims()),
            "X must be matrices of one shape");
    const Size start = op.Int("start_index") + (op.Int("start_index") < 0 ? Length(x, 1) : 0);
    x = SliceAxis(x, 1, start, op.Int("length") < 0 ? Length(x, 1) - start : op.Int("length"));
  }
  return parts;
}

void DefinePartial(std::string_view type, BodyRule body) {
  DefineDerivedGradient(Define(type)
                            .In("X*")
                            .Out("Out")
                            .Attr("start_index", 0)
                            .Attr("length", -1)
                            .Body(std::move(body)));
}

}  // namespace

std::vector<Selection> PartSelections(const OpView& op, Type whole) {
  const auto [axis, lengths] = Cut(op, whole);
  std::vector<Selection> selections(lengths.size(), Selection::Whole(whole.dims()));
  int64_t start = 0;
  for (size_t i = 0; i < lengths.size(); ++i) {
    selections[i].Narrow(axis, start, lengths[i]);
    start += lengths[i];
  }
  return selections;
}

OARLOCK_SCHEMAS {
  static constexpr AxisRule kAxes = {
      .carried = "X Out", .unmoved = "SectionsTensorList", .axes_attr = "axis"};
  Define("concat")
      .In("X* AxisTensor?")
      .Out("Out")
      .Attr("axis", 0)
      .SetupData("AxisTensor")
      .Infer(InferConcat)
      .Body(ConcatParts)
      .Axes(kAxes)
      .Parts("X", "Out", OffsetInResult)
      .Differentiable();
  DefineWithAttrsOf("concat_grad", "concat")
      .In("X* Out@GRAD AxisTensor?")
      .Out("X@GRAD*")
      .ShapeOnly("X")
      .SetupData("AxisTensor")
      .Infer(InferConcatGrad)
      .Body(ConcatGradient)
      .Axes(kAxes)
      .View("Out@GRAD", "X@GRAD", OffsetInOperand);
  Define("stack")
      .In("X*")
      .Out("Y")
      .Attr("axis", 0)
      .Infer(InferStack)
      .Body(Stacking("X", "Y"))
      .Parts("X", "Y", OffsetInResult)
      .Differentiable();
  DefineWithAttrsOf("stack_grad", "stack")
      .In("X* Y@GRAD")
      .Out("X@GRAD*")
      .ShapeOnly("X")
      .Infer(Unstacked("Y@GRAD", "X@GRAD"))
      .Body(Unstacking("Y@GRAD", "X@GRAD"))
      .View("Y@GRAD", "X@GRAD", OffsetInOperand);

  Define("split")
      .In("X AxisTensor? SectionsTensorList*")
      .Out("Out*")
      .Attr("sections", AttrKind::kInts)
      .Attr("num", 0)
      .Attr("axis", 0)
      .SetupData("AxisTensor SectionsTensorList")
      .Infer(InferSplit)
      .Body(Split)
      .Axes(kAxes)
      .View("X", "Out", OffsetInOperand)
      .Differentiable();
  Define("unbind")
      .In("X")
      .Out("Out*")
      .Attr("axis", 0)
      .Infer(Unstacked("X", "Out"))
      .Body(Unstacking("X", "Out"))
      .View("X", "Out", OffsetInOperand)
      .Differentiable();
  Define("unstack")
      .In("X")
      .Out("Y*")
      .Attr("axis", 0)
      .Attr("num", 0)
      .Infer(Unstacked("X", "Y"))
      .Body(Unstacking("X", "Y"))
      .View("X", "Y", OffsetInOperand)
      .Differentiable();
  DefineWithAttrsOf("unstack_grad", "unstack")
      .In("Y@GRAD*")
      .Out("X@GRAD")
      .Infer(InferUnstackGrad)
      .Body(Stacking("Y@GRAD", "X@GRAD"));

  DefinePartial("partial_concat", [](BodyContext& op) { op.Set("Out", Concat(Columns(op), 1)); });
  DefinePartial("partial_sum",
                [](BodyContext& op) { op.Set("Out", Sum(Stack(Columns(op), 0), {0})); });
}

}  // namespace oarlock::tensor_ops
