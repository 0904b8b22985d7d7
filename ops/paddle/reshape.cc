// Ops whose result has its operand's bytes: assign, and the reshape, squeeze and flatten families.
#include <algorithm>

#include "ir/regions.h"
#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

// The dimension that `rest` lacks to have as many elements as `whole`; nothing if none will do.
std::optional<Dim> MissingDim(Dims whole, const Dims& rest) {
  // What both have cancels before it is multiplied out.
  Dims divisors;
  for (Dim dim : rest) {
    if (!DemandAtLeast(OfDim(dim), 1)) return std::nullopt;
    const auto same = std::ranges::find_if(whole, [&](Dim own) { return MustEqual(own, dim); });
    if (same == whole.end()) {
      divisors.push_back(dim);
    } else {
      whole.erase(same);
    }
  }
  const DimExpr count = OfDim(Product(whole));
  const DimExpr divisor = OfDim(Product(divisors));
  return DemandMultiple(count, divisor) ? std::optional((count / divisor).dim()) : std::nullopt;
}

// For a size that the program computes, and that may turn out to be 0 or -1.
Dim ComputedDim(Type x, const Dims& shape, int axis) {
  const DimExpr size = OfElement(shape[axis]);
  if (!MustBeAtLeast(size, 0) && std::ranges::count(shape, -1) == 0) return kDynamic;
  if (axis >= x.rank()) return size.dim();
  // If a size of 0 means that x is empty, and no other size can be 0, what it copies is 0 too.
  bool others_are_filled = true;
  for (int i = 0; i < std::ssize(shape); ++i)
    others_are_filled &= i == axis || MustBeAtLeast(OfElement(shape[i]), 1);
  const Constraint empties = {Constraint::kMultiple, OfDim(Product(x.dims())), size};
  return (others_are_filled && empties.Holds() ? size : Or(size, OfDim(x.dim(axis)))).dim();
}

absl::StatusOr<Type> Reshaped(const OpView& op, Type x) {
  const std::optional<Dims> shape =
      op.IntsFrom("shape", op.InputCount("ShapeTensor") > 0 ? "" : "Shape", "ShapeTensor");
  if (!shape) return UnknownRank(x.dtype());
  const auto misfit = [&] { return Invalid(x, " cannot take the shape ", ToString(*shape)); };
  Dims dims;
  int missing = -1;
  for (int64_t value : *shape) {
    const int axis = static_cast<int>(dims.size());
    if (value == -1 && missing < 0) {
      missing = axis;
      dims.push_back(1);
    } else if (value == 0 && axis < x.rank()) {
      dims.push_back(x.dim(axis));
    } else if (value >= 0 || IsSymbol(value)) {
      dims.push_back(value >= 0 ? value : ComputedDim(x, *shape, axis));
    } else {
      return misfit();
    }
  }
  // A single size of which nothing is known can only be what the others leave.
  const auto is_filled = [](Dim dim) { return MustBeAtLeast(OfDim(dim), 1); };
  if (const auto unknown = std::ranges::find(dims, kDynamic);
      missing < 0 && unknown != dims.end() &&
      std::ranges::count_if(dims, is_filled) + 1 == std::ssize(dims)) {
    missing = static_cast<int>(unknown - dims.begin());
    *unknown = 1;
  }
  if (missing >= 0) {
    const std::optional<Dim> dim = MissingDim(x.dims(), dims);
    if (!dim) return misfit();
    dims[missing] = *dim;
  } else if (!Equate(Product(x.dims()), Product(dims))) {
    return misfit();
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> Squeezed(const OpView& op, Type x) {
  const std::optional<Dims> axes = op.IntsFrom("axes");
  if (!axes || std::ranges::any_of(*axes, IsSymbol)) return UnknownRank(x.dtype());
  if (x.rank() == 0) return x;
  std::vector<bool> listed(x.rank(), axes->empty());
  for (int64_t axis : *axes) {
    OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, x.rank()));
    listed[index] = true;
  }
  // A listed axis goes only if its length is 1, so an open one leaves even the rank unknown.
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool may_be_one = !IsKnown(x.dim(axis)) && !MustBeAtLeast(OfDim(x.dim(axis)), 2);
    if (listed[axis] && may_be_one) return UnknownRank(x.dtype());
    if (!listed[axis] || x.dim(axis) != 1) dims.push_back(x.dim(axis));
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> Unsqueezed(const OpView& op, Type x) {
  const std::optional<Dims> axes = op.IntsFrom("axes", "AxesTensor", "AxesTensorList");
  if (!axes) return UnknownRank(x.dtype());
  if (std::ranges::any_of(*axes, IsSymbol)) {
    return x.WithDims(Dims(x.rank() + axes->size(), kDynamic));
  }
  Dims dims = x.dims();
  for (int64_t axis : *axes) {
    OARLOCK_ASSIGN_OR_RETURN(const int index, NormalizeAxis(axis, dims.size() + 1));
    dims.insert(dims.begin() + index, 1);
  }
  return x.WithDims(dims);
}

absl::StatusOr<Type> FlattenedToMatrix(const OpView& op, Type x) {
  const int64_t axis = op.Int("axis");
  OARLOCK_REQUIRE(axis >= 0 && axis <= x.rank(), "axis ", axis, " is out of range for ", x);
  return x.WithDims({Product(x.dims(), 0, axis), Product(x.dims(), axis, x.rank())});
}

absl::StatusOr<Type> FlattenedRange(const OpView& op, Type x) {
  if (x.rank() == 0) return x.WithDims({1});
  OARLOCK_ASSIGN_OR_RETURN(const int first, NormalizeAxis(op.Int("start_axis"), x.rank()));
  OARLOCK_ASSIGN_OR_RETURN(const int last, NormalizeAxis(op.Int("stop_axis"), x.rank()));
  OARLOCK_REQUIRE(first <= last, "start_axis ", first, " is after stop_axis ", last);
  Dims dims = x.dims();
  dims[first] = Product(dims, first, last + 1);
  dims.erase(dims.begin() + first + 1, dims.begin() + last + 1);
  return x.WithDims(dims);
}

absl::StatusOr<Type> Unchanged(const OpView&, Type x) { return x; }

// The size that `rest` lacks to have as many elements as `whole`.
Size MissingSize(Shape whole, const Shape& rest) {
  Size divisor = 1;
  for (const Size& size : rest) {
    const auto same =
        std::ranges::find_if(whole, [&](const Size& own) { return MustEqual(own, size); });
    if (same == whole.end()) {
      divisor = divisor * size;
    } else {
      whole.erase(same);
    }
  }
  // With the numbers divided first, an open length that is only moved stays the same size.
  const auto open = std::ranges::partition(whole, &Size::known);
  const Size number = Count({whole.begin(), open.begin()});
  divisor = Max(divisor, 1);
  const bool divides = divisor.known() && number.number() % divisor.number() == 0;
  return divides ? number / divisor * Count({open.begin(), open.end()}) : Count(whole) / divisor;
}

// A size of 0 keeps the operand's own, and one of -1 takes what is left.
Term ReshapeAsListed(const OpTerms& op, Term x) {
  Shape shape =
      SizesFrom(op, "shape", op.InputCount("ShapeTensor") > 0 ? "" : "Shape", "ShapeTensor");
  const bool listed = std::ranges::count(DimsOf(shape), -1) > 0;
  Shape rest;
  std::vector<bool> may_be_missing;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Size& size = shape[axis];
    const bool is_length = std::ranges::count(x.dims(), size.dim()) > 0;
    may_be_missing.push_back(size.known() ? size.number() == -1 : !listed && !is_length);
    if (axis < x.rank()) size = IfEqual(size, 0, Length(x, axis), size);
    rest.push_back(may_be_missing.back() ? IfEqual(size, -1, 1, size) : size);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (may_be_missing[axis])
      shape[axis] = IfEqual(shape[axis], -1, MissingSize(ShapeOf(x), rest), shape[axis]);
  }
  return Reshape(x, shape);
}

// For an op that only adds or drops axes of length 1.
template <TypeRule kRule>
Term ReshapeByRule(const OpTerms& op, Term x) {
  const Type type = OrRaise(kRule(op, Type(x.dtype(), x.dims())));
  if (!type.ranked() || std::ranges::count(type.dims(), kDynamic) > 0)
    Raise(Undecided("its axes depend on what is known only as the program runs"));
  Shape shape;
  for (Dim dim : type.dims()) {
    shape.push_back(IsKnown(dim) ? Size(dim)
                                 : Length(x, std::ranges::find(x.dims(), dim) - x.dims().begin()));
  }
  return Reshape(x, shape);
}

Term FlattenToMatrix(const OpTerms& op, Term x) {
  const int axis = static_cast<int>(op.Int("axis"));
  return Reshape(x, {Count(ShapeOf(x, 0, axis)), Count(ShapeOf(x, axis, x.rank()))});
}

Term FlattenRange(const OpTerms& op, Term x) {
  if (x.rank() == 0) return Flatten(x);
  const int begin = x.Axis(op.Int("start_axis"));
  const int end = x.Axis(op.Int("stop_axis")) + 1;
  return ReshapeAxes(x, begin, end, {Count(ShapeOf(x, begin, end))});
}

// The gradient is reshaped to fit the operand anyway.
Term Itself(const OpTerms&, Term x) { return x; }

Schema& DefineView(std::string_view type, TypeRule rule, TermRule body) {
  return Define(type)
      .Body(Applying(body))
      .In("X")
      .Out("Out")
      .View("X", "Out")
      .Differentiable()
      .Infer([forward = Forward(rule)](ShapeContext& op) {
        if (std::optional<Dims> contents = ShapeContents(op, "X")) op.SetContents(*contents);
        return forward(op);
      });
}

// The gradient of the first form of an op reads X, and that of the second the by-product XShape.
void AddGradient(std::string_view type) {
  DefineGradient(type, nullptr).Body(LinearGradient(Itself)).View("Out@GRAD", "X@GRAD");
}

void AddXShapeAndGradient(Schema& schema) {
  schema.Out("XShape").Auxiliary("XShape");
  Define(absl::StrCat(schema.type, "_grad"))
      .In("XShape Out@GRAD")
      .Out("X@GRAD")
      .ShapeOnly("XShape")
      .Infer(Backward(nullptr))
      .Body(LinearGradient(Itself))
      .View("Out@GRAD", "X@GRAD");
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineView("assign", Unchanged, Itself)
      .Body([](BodyContext& op) { op.Set("Out", op.Has("X") ? Copy(op.In("X")) : Term()); })
      .AnyKind()
      .MayBeUndefined("X")
      .Is(Trait::kForwards)
      .inputs[0]
      .optional = true;

  DefineView("reshape", Reshaped, ReshapeAsListed)
      .In("Shape? ShapeTensor*")
      .Attr("shape", kInts)
      .SetupData("Shape ShapeTensor");
  DefineView("squeeze", Squeezed, ReshapeByRule<Squeezed>).Attr("axes", kInts);
  DefineView("unsqueeze", Unsqueezed, ReshapeByRule<Unsqueezed>)
      .In("AxesTensor? AxesTensorList*")
      .Attr("axes", kInts)
      .SetupData("AxesTensor AxesTensorList");
  DefineView("flatten", FlattenedToMatrix, FlattenToMatrix).Attr("axis", 1);
  for (std::string_view type : {"reshape", "squeeze", "unsqueeze", "flatten"}) {
    AddGradient(type);
    AddXShapeAndGradient(DefineLike(absl::StrCat(type, "2"), type));
  }
  AddXShapeAndGradient(DefineView("flatten_contiguous_range", FlattenedRange, FlattenRange)
                           .Attr("start_axis", 1)
                           .Attr("stop_axis", 1));
}

}  // namespace oarlock::tensor_ops
