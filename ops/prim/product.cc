// The primitives that sum products: dot, conv and fft.
#include "ops/prim/define.h"

namespace oarlock {
namespace {

Type InferDot(ShapeContext& op) {
  const Type a = op.Input("X");
  const Type b = op.Input("Y");
  prim::RequireSameElements(a, b);
  Require(a.rank() >= 2 && a.rank() == b.rank() && Equate(a.dim(-1), b.dim(-2)), "cannot multiply ",
          a, " by ", b);
  Dims dims =
      prim::Merged({a.dims().begin(), a.dims().end() - 2}, {b.dims().begin(), b.dims().end() - 2});
  dims.insert(dims.end(), {a.dim(-2), b.dim(-1)});
  return a.WithDims(dims);
}

Type InferConv(ShapeContext& op) {
  const Type x = op.Input("X");
  const Type filter = op.Input("Filter");
  const Dims strides = op.Ints("strides");
  const Dims dilations = op.Ints("dilations");
  const int64_t groups = op.Int("groups");
  prim::RequireSameElements(x, filter);
  Require(x.rank() == std::ssize(strides) + 2 && filter.rank() == x.rank() &&
              dilations.size() == strides.size() && groups > 0 &&
              Equate(x.dim(1), Product(Dims{filter.dim(1), groups})) &&
              (!IsKnown(filter.dim(0)) || filter.dim(0) % groups == 0),
          "the filter ", filter, " does not fit ", x, " with groups=", groups, " and ",
          strides.size(), " strides");
  Dims dims = {x.dim(0), filter.dim(0)};
  for (int i = 0; i < std::ssize(strides); ++i)
    dims.push_back(prim::WindowCount(x.dim(i + 2), filter.dim(i + 2), strides[i], dilations[i]));
  return x.WithDims(dims);
}

void ConvGradient(GradientContext& op) {
  const Term x = op.In("X");
  const Term filter = op.In("Filter");
  const Dims strides = op.Ints("strides");
  const Dims dilations = op.Ints("dilations");
  const int64_t groups = op.Int("groups");
  op.Give("X", ConvInputGradient(op.Gradient(), filter, ShapeOf(x), strides, dilations, groups));
  op.Give("Filter",
          ConvFilterGradient(x, op.Gradient(), ShapeOf(filter), strides, dilations, groups));
}

}  // namespace

Term Dot(Term a, Term b) {
  Require(a.rank() >= 2 && b.rank() >= 2, "cannot multiply ", a.type(), " by ", b.type());
  if (b.rank() == 2 && a.rank() > 2) {  // One taller product, which needs no copies of b.
    const Shape rows = ShapeOf(a, 0, a.rank() - 1);
    return ReshapeAxes(Dot(ReshapeAxes(a, 0, a.rank() - 1, {Count(rows)}), b), 0, 1, rows);
  }
  const Shape batch = BroadcastShapes(ShapeOf(a, 0, a.rank() - 2), ShapeOf(b, 0, b.rank() - 2));
  const auto batched = [&](Term x) {
    return BroadcastTo(x, Joined({batch, {Length(x, -2), Length(x, -1)}}));
  };
  return a.emitter().Call("prim.dot", {batched(a), batched(b)});
}

Term Conv(Term x, Term filter, const Dims& strides, const Dims& dilations, int64_t groups) {
  return x.emitter().Call("prim.conv", {x, filter},
                          {{"strides", strides}, {"dilations", dilations}, {"groups", groups}});
}

Term ConvInputGradient(Term dy, Term filter, const Shape& input_shape, const Dims& strides,
                       const Dims& dilations, int64_t groups) {
  Require(std::ssize(input_shape) == dy.rank() && std::ssize(strides) + 2 == dy.rank() &&
              dilations.size() == strides.size(),
          "the strides and dilations do not fit ", dy.type());
  Shape before = {0, 0};
  Shape after = {0, 0};
  Dims between = {0, 0};
  Dims spatial;
  for (int axis = 2; axis < dy.rank(); ++axis) {
    before.push_back((Length(filter, axis) - 1) * dilations[axis - 2]);
    after.push_back(input_shape[axis] - Max((Length(dy, axis) - 1) * strides[axis - 2] + 1, 0));
    between.push_back(strides[axis - 2] - 1);
    spatial.push_back(axis);
  }
  // Within each group, outputs and channels change places.
  Term turned = SwapAxes(ReshapeAxes(filter, 0, 1, {groups, Length(filter, 0) / groups}), 1, 2);
  turned = Reverse(ReshapeAxes(turned, 0, 2, {input_shape[1]}), spatial);
  return Reshape(
      Conv(Pad(dy, 0, before, after, between), turned, Dims(strides.size(), 1), dilations, groups),
      input_shape);
}

// The batch plays the part of the channels, and dy that of the filter.
Term ConvFilterGradient(Term x, Term dy, const Shape& filter_shape, const Dims& strides,
                        const Dims& dilations, int64_t groups) {
  Term images = SwapAxes(ReshapeAxes(x, 1, 2, {groups, Length(x, 1) / groups}), 0, 2);
  images = ReshapeAxes(images, 1, 3, {Length(x, 0) * groups});
  const Term wide = SwapAxes(Conv(images, SwapAxes(dy, 0, 1), dilations, strides, groups), 0, 1);
  return Slice(wide, Shape(filter_shape.size(), 0), filter_shape);
}

Term Fft(Term x, int64_t axis, bool inverse) {
  return x.emitter().Call("prim.fft", {x}, {{"axis", x.Axis(axis)}, {"inverse", inverse}});
}

OARLOCK_SCHEMAS {
  using prim::DefinePrimitive;
  DefinePrimitive("dot", "X Y", InferDot)
      .Takes("X Y", kNumbers)
      .Is(Trait::kMatrixProduct)
      .Gradient([](GradientContext& op) {
        op.Give("X", Dot(op.Gradient(), Conj(SwapAxes(op.In("Y"), -1, -2))));
        op.Give("Y", Dot(Conj(SwapAxes(op.In("X"), -1, -2)), op.Gradient()));
      });
  DefinePrimitive("conv", "X Filter", InferConv)
      .Takes("X Filter", kIntegers | kReals)
      .Mark("Filter", SlotRole::kFilter)
      .RequiredAttr("strides", AttrKind::kInts)
      .RequiredAttr("dilations", AttrKind::kInts)
      .Attr("groups", 1)
      .Gradient(ConvGradient);
  DefinePrimitive("fft", "X",
                  [](ShapeContext& op) {
                    prim::AxisAttr(op, op.Input("X").rank());
                    return op.Input("X");
                  })
      .Takes("X", kComplexes)
      .Attr("axis", 0)
      .Attr("inverse", false)
      .Gradient([](GradientContext& op) {
        op.Give("X", Fft(op.Gradient(), op.Int("axis"), !op.Bool("inverse")));
      });
}

}  // namespace oarlock
