#include "ops/prim/define.h"

#include <algorithm>

namespace oarlock::prim {

Schema& DefinePrimitive(std::string_view name, std::string_view inputs,
                        std::function<Type(ShapeContext&)> rule) {
  return Define(absl::StrCat("prim.", name))
      .In(inputs)
      .Out("Out")
      .Is(Trait::kPrimitive)
      .Is(Trait::kOarlockOnly)
      .Infer([rule = std::move(rule)](ShapeContext& op) {
        op.Set("Out", rule(op));
        return absl::OkStatus();
      });
}

DType TypeAttr(const OpView& op) {
  const std::optional<DType> dtype = ParseDType(op.String("type"));
  Require(dtype && SizeOf(*dtype) != 0, "'", op.String("type"), "' is no element type");
  return *dtype;
}

Dims AxesAttr(const OpView& op, int rank) {
  const Dims axes = op.Ints("axes");
  int64_t last = -1;
  for (int64_t axis : axes) {
    Require(axis > last && axis < rank, "the axes ", ToString(axes), " must rise, and be below ",
            rank);
    last = axis;
  }
  return axes;
}

int AxisAttr(const OpView& op, int rank) {
  const int64_t axis = op.Int("axis");
  Require(axis >= 0 && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis);
}

Dims SortedAxes(Term x, const Dims& axes) {
  Dims sorted;
  for (int64_t axis : axes) sorted.push_back(x.Axis(axis));
  std::ranges::sort(sorted);
  return sorted;
}

bool HasShape(Term x, const Shape& shape) {
  return std::ranges::equal(x.dims(), shape,
                            [](Dim dim, const Size& size) { return MustEqual(dim, size.dim()); });
}

Term Shaped(OpSpec spec, Term x, const Shape& shape) {
  SetSizes(spec.In("X", x.get()), "shape", "Sizes", shape);
  return x.emitter().Emit(std::move(spec)).main();
}

std::optional<Dims> SizeContents(const OpView& op, int index) {
  const DType dtype = op.Input("X", index).dtype();
  return dtype == DType::kI32 || dtype == DType::kI64 ? op.Contents("X", index) : std::nullopt;
}

Dims Merged(const Dims& a, const Dims& b) {
  if (!Equate(a, b)) Raise(Invalid("the shapes ", ToString(a), " and ", ToString(b), " differ"));
  Dims dims = a;
  for (size_t i = 0; i < dims.size(); ++i) dims[i] = oarlock::Merged(a[i], b[i]);
  return dims;
}

void RequireSameElements(Type a, Type b) {
  Require(a.dtype() == b.dtype(), a, " and ", b, " differ in their element types");
}

Dim WindowCount(Dim length, Dim size, int64_t stride, int64_t dilation) {
  Require(size != 0 && size <= INT32_MAX && stride > 0 && stride <= INT32_MAX && dilation > 0 &&
              dilation <= INT32_MAX,
          "the size, stride and dilation of a window must be positive, and fit 32 bits");
  const DimExpr extent = (OfDim(size) - 1) * OfElement(dilation) + 1;
  return Max((OfDim(length) - extent) / OfElement(stride) + 1, 0).dim();
}

}  // namespace oarlock::prim
