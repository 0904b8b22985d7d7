// Ops that cut a tensor into patches, or add patches up to an image.
#include <algorithm>

#include "ops/paddle/tensor_bodies.h"

namespace oarlock::tensor_ops {
namespace {

Dims Listed(const OpView& op, std::string_view attr, size_t count = 2, int64_t least = 1) {
  const Dims values = op.Ints(attr);
  const auto fits = [&](int64_t value) { return value >= least && value < INT32_MAX; };
  Require(values.size() == count && std::ranges::all_of(values, fits), attr, " must be ", count,
          " numbers, none below ", least);
  return values;
}

// As [image, channel, row, y in the patch, column, x in the patch].
Term Patches(const OpTerms& op, Term x, const Dims& sizes, const Dims& dilations) {
  Require(x.rank() == 4, "X is ", x.type(), ", but must have rank 4");
  const Dims strides = Listed(op, "strides");
  const Dims p = Listed(op, "paddings", 4, 0);
  Term patches = Pad(x, 0, {0, 0, p[0], p[1]}, {0, 0, p[2], p[3]});
  for (int i : {1, 0}) {
    patches = Windows(patches, 2 + i, sizes[i], strides[i], dilations[i]);
    Require(patches.dim(2 + i) != 0, "a patch is larger than ", x.type());
  }
  return patches;
}

Term Unfold(const OpTerms& op, Term x) {
  const Term patches = Patches(op, x, Listed(op, "kernel_sizes"), Listed(op, "dilations"));
  const Shape d = ShapeOf(patches);
  return Reshape(Transpose(patches, {0, 1, 3, 5, 2, 4}), {d[0], d[1] * d[3] * d[5], d[2] * d[4]});
}

// It is the gradient of unfold.
Term Fold(const OpTerms& op, Term x) {
  Require(x.rank() == 3, "X is ", x.type(), ", but must have rank 3");
  const Size channels = Length(x, 1) / Product(Listed(op, "kernel_sizes"));
  const Shape image = Joined({{Length(x, 0), channels}, AsShape(Listed(op, "output_sizes"))});
  return LinearGradients(x, {image}, [&](const Terms& images) {
    const Term columns = Unfold(op, images[0]);
    const Type fitting = x.type().WithDims({kDynamic, columns.dim(1), columns.dim(2)});
    Require(Equate(x.dims(), fitting.dims()), "X is ", x.type(), ", but must be ", fitting);
    return columns;
  })[0];
}

Term ImageToSequence(const OpTerms& op, Term x) {
  if (op.Has("Y")) Raise(Unsupported("image sizes in Y are not supported"));
  const Term patches = Patches(op, x, Listed(op, "kernels"), {1, 1});
  const Shape d = ShapeOf(patches);
  return Reshape(Transpose(patches, {0, 2, 4, 1, 3, 5}), {d[0] * d[2] * d[4], d[1] * d[3] * d[5]});
}

Term UnfoldAxis(const OpTerms& op, Term x) {
  const int axis = x.Axis(op.Int("axis"));
  const int64_t size = op.Int("size");
  Require(size > 0 && op.Int("step") > 0, "size and step must be positive");
  const Term windows = Windows(x, axis, size, op.Int("step"));
  Require(windows.dim(axis) != 0, "size ", size, " is more than axis ", axis, " of ", x.type());
  return MoveAxis(windows, axis + 1, -1);
}

Schema& DefineColumns(std::string_view type) {
  Schema& schema = Define(type).In("X").Out("Y");
  for (std::string_view attr : {"kernel_sizes", "strides", "paddings", "dilations"})
    schema.RequiredAttr(attr, AttrKind::kInts);
  return schema;
}

}  // namespace

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineLinear(DefineColumns("unfold"), Unfold, "X", "X", "Y");
  DefineLinear(DefineColumns("fold").RequiredAttr("output_sizes", kInts), Fold, "X", "X", "Y");
  DefineLinear(Define("im2sequence")
                   .In("X Y?")
                   .Out("Out")
                   .RequiredAttr("kernels", kInts)
                   .Attr("strides", Dims{1, 1})
                   .Attr("paddings", Dims{0, 0, 0, 0})
                   .Attr("out_stride", Dims{1, 1})
                   .Is(Trait::kSetsLod),
               ImageToSequence, "X");
  DefineLinear(Define("tensor_unfold")
                   .In("input")
                   .Out("out")
                   .RequiredAttr("axis", kLong)
                   .RequiredAttr("size", kLong)
                   .RequiredAttr("step", kLong),
               UnfoldAxis, "input", "input", "out");
}

}  // namespace oarlock::tensor_ops
