// The primitives that move elements: broadcast, reshape, transpose and reverse.
#include <algorithm>
#include <numeric>

#include "ops/prim/define.h"

namespace oarlock {
namespace {

using prim::HasShape;
using prim::Shaped;
using prim::SizeContents;

Dims Counting(int64_t begin, int64_t end) {
  Dims axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Type InferBroadcast(ShapeContext& op) {
  const Type x = op.Input("X");
  const Dims dims = ListedDims(op, "shape", "Sizes");
  const Dims axes = prim::AxesAttr(op, static_cast<int>(dims.size()));
  bool fits = std::ssize(axes) == x.rank();
  for (int i = 0; fits && i < x.rank(); ++i)
    fits = MayEqual(x.dim(i), 1) || MayEqual(x.dim(i), dims[axes[i]]);
  if (!fits) Raise(Invalid(x, " does not broadcast to ", ToString(dims)));
  return x.WithDims(dims);
}

Term Unbroadcast(Term gradient, const Shape& shape, const Dims& axes) {
  Dims summed;
  Shape kept;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    const auto i = std::ranges::find(axes, axis) - axes.begin();
    const bool repeated = i == std::ssize(axes) || MustEqual(shape[i], Size(1));
    if (repeated && gradient.dim(axis) != 1) summed.push_back(axis);
    if (i < std::ssize(axes)) kept.push_back(repeated ? 1 : Length(gradient, axis));
  }
  gradient = Reshape(Sum(gradient, summed), kept);
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (shape[axis].known() || MustEqual(shape[axis], kept[axis])) continue;
    // Only the run knows whether this length was 1.
    Emitter& emitter = gradient.emitter();
    const Term sources = Min(Iota(emitter, {kept[axis]}), shape[axis] - 1);
    kept[axis] = shape[axis];
    gradient =
        Scatter(Full(emitter, 0, gradient.dtype(), kept), {sources}, gradient, Combine::kAdd, axis);
  }
  return Reshape(gradient, shape);
}

Type InferReshape(ShapeContext& op) {
  const Type x = op.Input("X");
  const Dims dims = ListedDims(op, "shape", "Sizes");
  if (!Equate(Product(dims), Product(x.dims())))
    Raise(Invalid(x, " cannot take the shape ", ToString(dims)));
  if (const std::optional<Dims> contents = SizeContents(op)) op.SetContents(*contents);
  return x.WithDims(dims);
}

Type InferTranspose(ShapeContext& op) {
  const Type x = op.Input("X");
  Dims dims = op.Ints("order");
  if (!std::ranges::is_permutation(dims, Counting(0, x.rank())))
    Raise(Invalid(ToString(dims), " is no order of the axes of ", x));
  for (Dim& dim : dims) dim = x.dim(dim);
  return x.WithDims(dims);
}

void TransposeGradient(GradientContext& op) {
  const Dims order = op.Ints("order");
  Dims back(order.size());
  for (size_t i = 0; i < order.size(); ++i) back[order[i]] = static_cast<int64_t>(i);
  op.Give("X", Transpose(op.Gradient(), back));
}

}  // namespace

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return BroadcastShapes(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Size& x = shape[a.size() - b.size() + i];
    const Size& y = b[i];
    if (MustEqual(x, y) || MustEqual(y, Size(1))) continue;
    if (x.known() && y.known() && x.number() != 1) {
      Raise(Invalid("shapes ", ToString(DimsOf(a)), " and ", ToString(DimsOf(b)),
                    " do not broadcast"));
    }
    Demand({Constraint::kBroadcasts, x.expr(), y.expr()});
    const DimExpr both = Broadcast(x.expr(), y.expr());
    if (both == x.expr()) continue;
    if (both == y.expr()) {
      x = y;
    } else if (x = IfEqual(x, 1, y, x); !both.is_unknown()) {
      x.term().emitter().Know(x.term(), both);
    }
  }
  return shape;
}

Term BroadcastTo(Term x, const Shape& shape) {
  if (x.rank() > std::ssize(shape))
    Raise(Invalid(x.type(), " does not broadcast to ", ToString(DimsOf(shape))));
  return BroadcastTo(x, shape, Counting(std::ssize(shape) - x.rank(), std::ssize(shape)));
}

Term BroadcastTo(Term x, const Shape& shape, const Dims& axes) {
  return HasShape(x, shape) ? x : Shaped(OpSpec("prim.broadcast").Attr("axes", axes), x, shape);
}

Term SumTo(Term x, const Shape& shape) {
  Require(x.rank() >= std::ssize(shape), x.type(), " has too few axes");
  return Unbroadcast(x, shape, Counting(x.rank() - std::ssize(shape), x.rank()));
}

Term Reshape(Term x, const Shape& shape) {
  if (x.type().ranked() && HasShape(x, shape)) return x;
  return Shaped(OpSpec("prim.reshape"), x, shape);
}

Term Copy(Term x) { return Shaped(OpSpec("prim.reshape"), x, ShapeOf(x)); }

Term Unsqueeze(Term x, int64_t axis) {
  const int position = OrRaise(NormalizeAxis(axis, x.rank() + 1));
  return ReshapeAxes(x, position, position, {1});
}

Term Squeeze(Term x, int64_t axis) { return ReshapeAxes(x, x.Axis(axis), x.Axis(axis) + 1, {}); }

Term Flatten(Term x) { return Reshape(x, {Count(ShapeOf(x))}); }

Term ReshapeAxes(Term x, int begin, int end, const Shape& shape) {
  return Reshape(x, Joined({ShapeOf(x, 0, begin), shape, ShapeOf(x, end, x.rank())}));
}

Term Transpose(Term x, const Dims& order) {
  Dims axes;
  for (int64_t axis : order) axes.push_back(x.Axis(axis));
  return axes == AllAxes(x) ? x : x.emitter().Call("prim.transpose", {x}, {{"order", axes}});
}

Term MoveAxis(Term x, int64_t from, int64_t to) {
  Dims order = AllAxes(x);
  order.erase(order.begin() + x.Axis(from));
  order.insert(order.begin() + x.Axis(to), x.Axis(from));
  return Transpose(x, order);
}

Term SwapAxes(Term x, int64_t a, int64_t b) {
  Dims order = AllAxes(x);
  std::swap(order[x.Axis(a)], order[x.Axis(b)]);
  return Transpose(x, order);
}

Term Reverse(Term x, const Dims& axes) {
  if (axes.empty()) return x;
  return x.emitter().Call("prim.reverse", {x}, {{"axes", prim::SortedAxes(x, axes)}});
}

Dims AllAxes(Term x) { return Counting(0, x.rank()); }

OARLOCK_SCHEMAS {
  using enum AttrKind;
  using prim::DefinePrimitive;
  DefinePrimitive("broadcast", "X Sizes*", InferBroadcast)
      .SetupData("Sizes")
      .RequiredAttr("shape", kLongs)
      .Attr("axes", kInts)
      .Gradient([](GradientContext& op) {
        op.Give("X", Unbroadcast(op.Gradient(), ShapeOf(op.In("X")), op.Ints("axes")));
      });
  DefinePrimitive("reshape", "X Sizes*", InferReshape)
      .SetupData("Sizes")
      .RequiredAttr("shape", kLongs)
      .View("X", "Out")
      .Gradient(
          [](GradientContext& op) { op.Give("X", Reshape(op.Gradient(), ShapeOf(op.In("X")))); });
  DefinePrimitive("transpose", "X", InferTranspose)
      .RequiredAttr("order", kInts)
      .Gradient(TransposeGradient);
  DefinePrimitive("reverse", "X",
                  [](ShapeContext& op) {
                    prim::AxesAttr(op, op.Input("X").rank());
                    return op.Input("X");
                  })
      .RequiredAttr("axes", kInts)
      .Gradient([](GradientContext& op) { op.Give("X", Reverse(op.Gradient(), op.Ints("axes"))); });
}

}  // namespace oarlock
