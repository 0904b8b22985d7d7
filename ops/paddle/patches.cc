// Ops that cut an image into patches, or add patches up to an image.
#include "ops/paddle/patches.h"

#include <algorithm>

#include "ops/paddle/tensor_rules.h"

namespace oarlock::tensor_ops {
namespace {

bool AllInRange(const Dims& values, size_t count, int64_t least) {
  return values.size() == count &&
         std::ranges::all_of(values, [&](int64_t v) { return v >= least && v < INT32_MAX; });
}

absl::StatusOr<Type> Unfolded(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 4));
  OARLOCK_ASSIGN_OR_RETURN(const Patches patches, PatchesOf(op, x));
  const Dim length = MultiplyDims(x.dim(1), Product(patches.size));
  const Dim count = Product(patches.count);
  return x.WithDims(op.type().starts_with("unfold") ? Dims{x.dim(0), length, count}
                                                    : Dims{MultiplyDims(x.dim(0), count), length});
}

absl::StatusOr<Type> Folded(const OpView& op, Type x) {
  OARLOCK_RETURN_IF_ERROR(RequireRank(op, "X", 3));
  const Dims sizes = op.Ints("output_sizes");
  OARLOCK_REQUIRE(AllInRange(sizes, 2, 1), "output_sizes must be two positive numbers");
  Dims dims = {x.dim(0), kDynamic, sizes[0], sizes[1]};
  OARLOCK_ASSIGN_OR_RETURN(const Patches patches, PatchesOf(op, x.WithDims(dims)));
  const Dim area = Product(patches.size);
  if (IsKnown(x.dim(1))) dims[1] = x.dim(1) / area;
  OARLOCK_RETURN_IF_ERROR(
      RequireType(op, "X", op.Input("X").dtype(),
                  {kDynamic, MultiplyDims(dims[1], area), Product(patches.count)}));
  return x.WithDims(dims);
}

Schema& DefineColumns(std::string_view type, TypeRule rule) {
  return Define(type)
      .In("X")
      .Out("Y")
      .RequiredAttr("kernel_sizes", AttrKind::kInts)
      .RequiredAttr("strides", AttrKind::kInts)
      .RequiredAttr("paddings", AttrKind::kInts)
      .RequiredAttr("dilations", AttrKind::kInts)
      .Infer(Forward(rule, "X", "Y"))
      .Differentiable();
}

}  // namespace

absl::StatusOr<Patches> PatchesOf(const OpView& op, Type image) {
  const bool sequence = op.type().starts_with("im2sequence");
  const Dims sizes = op.Ints(sequence ? "kernels" : "kernel_sizes");
  const Dims strides = op.Ints("strides");
  const Dims dilations = sequence ? Dims{1, 1} : op.Ints("dilations");
  const Dims paddings = op.Ints("paddings");
  OARLOCK_REQUIRE(
      AllInRange(sizes, 2, 1) && AllInRange(strides, 2, 1) && AllInRange(dilations, 2, 1),
      "the kernel, strides and dilations must each be two positive numbers");
  OARLOCK_REQUIRE(AllInRange(paddings, 4, 0), "paddings must be four numbers, none negative");
  Patches patches;
  for (int i = 0; i < 2; ++i) {
    const Dim length = AddDims(image.dim(2 + i), paddings[i] + paddings[i + 2]);
    const int64_t extent = (sizes[i] - 1) * dilations[i] + 1;
    OARLOCK_REQUIRE(!IsKnown(length) || length >= extent, "a patch is larger than ", image);
    patches.size[i] = sizes[i];
    patches.stride[i] = strides[i];
    patches.dilation[i] = dilations[i];
    patches.before[i] = paddings[i];
    patches.count[i] = IsKnown(length) ? (length - extent) / strides[i] + 1 : kDynamic;
  }
  return patches;
}

OARLOCK_SCHEMAS {
  using enum AttrKind;
  DefineColumns("unfold", Unfolded);
  DefineGradient("unfold", Unfolded, "X", "Y");
  DefineColumns("fold", Folded).RequiredAttr("output_sizes", kInts);
  DefineGradient("fold", Folded, "X", "Y");
  Define("im2sequence")
      .In("X Y?")
      .Out("Out")
      .RequiredAttr("kernels", kInts)
      .Attr("strides", Dims{1, 1})
      .Attr("paddings", Dims{0, 0, 0, 0})
      .Attr("out_stride", Dims{1, 1})
      .Infer(Forward(Unfolded))
      .Differentiable()
      .Is(Trait::kSetsLod);
  DefineGradient("im2sequence", Unfolded);
}

}  // namespace oarlock::tensor_ops
