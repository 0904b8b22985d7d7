#include "ops/prim/simpler.h"

namespace oarlock {

Term PadByConcat(const OpTerms& op, Term x) {
  const auto joined = [&](Term middle, int axis, const Size& before, const Size& after) {
    Terms parts = {middle};
    for (const Size* width : {&before, &after}) {
      Shape shape = ShapeOf(middle);
      shape[axis] = *width;
      if (MustEqual(*width, Size(0))) continue;
      parts.insert(width == &before ? parts.begin() : parts.end(),
                   BroadcastTo(op.In("Value"), shape));
    }
    return Concat(parts, axis);
  };
  const Shape before = ListedSizes(op, "before", "Before");
  const Shape after = ListedSizes(op, "after", "After");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (const int64_t gap = op.Ints("between").empty() ? 0 : op.Ints("between")[axis]) {
      const Size length = Length(x, axis) * (gap + 1);
      x = ReshapeAxes(joined(Unsqueeze(x, axis + 1), axis + 1, 0, gap), axis, axis + 2, {length});
      x = SliceAxis(x, axis, 0, Max(length - gap, 0));
    }
    x = joined(x, axis, before[axis], after[axis]);
  }
  return x;
}

Term WindowByReduce(const OpTerms& op, Term x) {
  const Dims sizes = op.Ints("sizes");
  for (int i = 0; i < std::ssize(sizes); ++i) {
    const int axis = x.rank() - static_cast<int>(sizes.size()) + i;
    x = Reduce(Windows(x, axis, sizes[i], op.Ints("strides")[i], op.Ints("dilations")[i]),
               CombineOf(op), {axis + 1});
  }
  return x;
}

PickedRows::PickedRows(const OpTerms& op, Term x) {
  const Terms indices = op.Ins("Indices");
  const int batch = static_cast<int>(op.Int("batch"));
  const int axis = static_cast<int>(op.Int("axis"));
  const int end = axis + static_cast<int>(indices.size());
  const Shape picks = ShapeOf(indices[0], batch, indices[0].rank());
  const Shape outer = {Count(ShapeOf(x, 0, batch)), Count(ShapeOf(x, batch, axis)), 1};
  rows = Reshape(Iota(op, {Count(outer)}), outer);
  for (int i = axis; i < end; ++i) {
    const Term index =
        Reshape(Convert(indices[i - axis], DType::kI64), {outer[0], 1, Count(picks)});
    rows = rows * Length(x, i) + index;
  }
  rows = Flatten(rows);
  matrix = Reshape(x, {Count(ShapeOf(x, 0, end)), Count(ShapeOf(x, end, x.rank()))});
  shape = Joined({ShapeOf(x, 0, axis), picks, ShapeOf(x, end, x.rank())});
}

}  // namespace oarlock
