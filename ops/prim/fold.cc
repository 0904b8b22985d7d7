// The primitives that combine elements along axes: reduce, scan, window and sort.
#include <algorithm>

#include "ops/prim/define.h"

namespace oarlock {
namespace {

Type Folded(const OpView& op) {
  const Type x = op.Input("X");
  const Combine combine = CombineOf(op);
  Require(combine != Combine::kSet, "a fold cannot combine by set");
  Require(ElementsOf(x.dtype()) != kComplexes || combine <= Combine::kMul,
          "complex numbers have no order");
  return x;
}

Type InferReduce(ShapeContext& op) {
  const Type x = Folded(op);
  Dims dims = x.dims();
  const Dims axes = prim::AxesAttr(op, x.rank());
  for (int64_t axis : llvm::reverse(axes)) dims.erase(dims.begin() + axis);
  return x.WithDims(dims);
}

Term WithOnesAt(Term reduced, Term x, const Dims& axes) {
  Shape shape = ShapeOf(x);
  for (int64_t axis : axes) shape[x.Axis(axis)] = 1;
  return Reshape(reduced, shape);
}

// `dy` and `y` have kept the axes.
Term ReductionGradient(Term x, Combine combine, const Dims& axes, Term y, Term dy) {
  if (combine == Combine::kAdd) return BroadcastTo(dy, ShapeOf(x));
  if (combine != Combine::kMul) {
    const Term wins = x == y;
    return Select(wins, dy / Sum(Convert(wins, x.dtype()), axes, true), 0);
  }
  // A factor's gradient is the product of the others, which is 0 if one of them is.
  const Term zero = Convert(x == 0, DType::kI32);
  const Term nonzero = Select(x == 0, 1, x);
  return Select(Sum(zero, axes, true) == zero,
                dy * Conj(Reduce(nonzero, Combine::kMul, axes, true) / nonzero), 0);
}

void ReduceGradient(GradientContext& op) {
  const Term x = op.In("X");
  const Dims axes = op.Ints("axes");
  op.Give("X", ReductionGradient(x, CombineOf(op), axes, WithOnesAt(op.Out(), x, axes),
                                 WithOnesAt(op.Gradient(), x, axes)));
}

void ScanGradient(GradientContext& op) {
  const int64_t axis = op.Int("axis");
  const Term x = op.In("X");
  const Term dy = op.Gradient();
  const auto sum_from_here = [&](Term terms) {
    return Reverse(Scan(Reverse(terms, {axis}), Combine::kAdd, axis), {axis});
  };
  const Combine combine = CombineOf(op);
  if (combine == Combine::kAdd) return op.Give("X", sum_from_here(dy));
  if (combine != Combine::kMul) {
    const Term source = Scan(Select(x == op.Out(), IotaLike(x, axis), 0), Combine::kMax, axis);
    return op.Give("X", PutAlong(FullLike(x, 0), source, dy, axis, Combine::kAdd));
  }
  // The first zero cannot be divided out, and nothing after it matters.
  const Term zeros = Scan(Convert(x == 0, DType::kI32), Combine::kAdd, axis);
  const Term first_zero = (x == 0) & (zeros == 1);
  const Term without = Scan(Select(first_zero, 1, x), Combine::kMul, axis);
  op.Give("X", Select(zeros == 0, sum_from_here(dy * Conj(op.Out())) / Conj(x),
                      Select(first_zero, sum_from_here(dy * Conj(without)), 0)));
}

Type InferWindow(ShapeContext& op) {
  const Type x = Folded(op);
  const Dims sizes = op.Ints("sizes");
  const Dims strides = op.Ints("strides");
  const Dims dilations = op.Ints("dilations");
  Require(std::ssize(sizes) <= x.rank() && strides.size() == sizes.size() &&
              dilations.size() == sizes.size() && std::ranges::all_of(sizes, IsKnown),
          "sizes, strides and dilations must be for the same last axes of ", x);
  Dims dims = x.dims();
  for (size_t i = 0; i < sizes.size(); ++i) {
    Dim& dim = dims[dims.size() - sizes.size() + i];
    dim = prim::WindowCount(dim, sizes[i], strides[i], dilations[i]);
  }
  return x.WithDims(dims);
}

// That of folding each window by itself. Of equal extremes the first gets it, as in pooling.
void WindowGradient(GradientContext& op) {
  const Term x = op.In("X");
  const Dims sizes = op.Ints("sizes");
  const int first = x.rank() - static_cast<int>(sizes.size());
  Term windows = x;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    windows = Windows(windows, first + i, sizes[i], op.Ints("strides")[i], op.Ints("dilations")[i]);
    windows = MoveAxis(windows, first + i + 1, -1);
  }
  windows = ReshapeAxes(windows, x.rank(), windows.rank(), {Count(AsShape(sizes))});
  const Combine combine = CombineOf(op);
  const Term folded = combine <= Combine::kMul
                          ? Reduce(windows, combine, {-1})
                          : TakeAlong(windows, ArgReduce(windows, combine, -1, true), -1);
  op.Give("X", Pullback({folded}, {op.Gradient()}, {x})[0]);
}

}  // namespace

Term Reduce(Term x, Combine combine, const Dims& axes, bool keep) {
  if (axes.empty()) return x;
  const Term reduced = x.emitter().Call(
      "prim.reduce", {x}, {{"axes", prim::SortedAxes(x, axes)}, {"combine", NameOf(combine)}});
  return keep ? WithOnesAt(reduced, x, axes) : reduced;
}

Term Sum(Term x, const Dims& axes, bool keep) { return Reduce(x, Combine::kAdd, axes, keep); }

Term Mean(Term x, const Dims& axes, bool keep) {
  Size count = 1;
  for (int64_t axis : axes) count = count * Length(x, axis);
  return axes.empty() ? x : Sum(x, axes, keep) / count;
}

Term ArgReduce(Term x, Combine combine, int64_t axis, bool keep) {
  Term best = x == Reduce(x, combine, {axis}, true);
  if (IsFloat(x.dtype())) best = best | IsNan(x);
  return Reduce(Select(best, IotaLike(x, axis), Length(x, axis)), Combine::kMin, {axis}, keep);
}

Term Scan(Term x, Combine combine, int64_t axis) {
  return x.emitter().Call("prim.scan", {x}, {{"axis", x.Axis(axis)}, {"combine", NameOf(combine)}});
}

Term ReduceWindow(Term x, Combine combine, const Dims& sizes, const Dims& strides,
                  const Dims& dilations) {
  return x.emitter().Call("prim.window", {x},
                          {{"combine", NameOf(combine)},
                           {"sizes", sizes},
                           {"strides", strides},
                           {"dilations", dilations.empty() ? Dims(sizes.size(), 1) : dilations}});
}

Term Windows(Term x, int64_t axis, const Size& size, const Size& stride, int64_t dilation) {
  const Size room = Length(x, axis) - (size - 1) * dilation - 1;
  const Shape shape = {Max(room + stride, 0) / stride, size};
  return Gather(x, {Iota(x.emitter(), shape, 0) * stride + Iota(x.emitter(), shape, 1) * dilation},
                axis);
}

Term SortOrder(Term x, int64_t axis, bool descending) {
  return x.emitter().Call("prim.sort", {x}, {{"axis", x.Axis(axis)}, {"descending", descending}});
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  using prim::DefinePrimitive;
  DefinePrimitive("reduce", "X", InferReduce)
      .RequiredAttr("axes", kInts)
      .RequiredAttr("combine", kString)
      .Gradient(ReduceGradient);
  DefinePrimitive("scan", "X",
                  [](ShapeContext& op) {
                    prim::AxisAttr(op, op.Input("X").rank());
                    return Folded(op);
                  })
      .Attr("axis", 0)
      .RequiredAttr("combine", kString)
      .Gradient(ScanGradient);
  DefinePrimitive("window", "X", InferWindow)
      .RequiredAttr("combine", kString)
      .RequiredAttr("sizes", kLongs)
      .RequiredAttr("strides", kLongs)
      .RequiredAttr("dilations", kLongs)
      .Gradient(WindowGradient);
  DefinePrimitive("sort", "X",
                  [](ShapeContext& op) {
                    prim::AxisAttr(op, op.Input("X").rank());
                    return op.Input("X").WithDType(DType::kI64);
                  })
      .Takes("X", kOrdered)
      .Attr("axis", 0)
      .Attr("descending", false);
}

}  // namespace oarlock
