// Kernels that cut an image into patches, or add patches up to an image. Each is the other's
// gradient.
#include "ops/paddle/patches.h"

#include <algorithm>

#include "kernels/cpu/tensor/strided_loop.h"

namespace oarlock::tensor_ops {
namespace {

// For one element of a patch: the patches in which it is no padding, in the image and the result.
struct PatchElement {
  Selection image;
  Selection columns;
};

absl::StatusOr<std::vector<PatchElement>> PatchElements(const OpView& op, Type x) {
  if (op.Has("Y")) return Unsupported("image sizes in Y are not supported");
  OARLOCK_ASSIGN_OR_RETURN(const Patches patches, PatchesOf(op, x));
  const auto [height, width] = patches.size;
  const auto [rows, columns] = patches.count;
  // As [image, channel, row, column, y, x].
  const Selection result =
      !op.type().starts_with("im2sequence")
          ? Selection::Whole({x.dim(0), x.dim(1), height, width, rows, columns})
                .Permuted({0, 1, 4, 5, 2, 3})
          : Selection::Whole({x.dim(0), rows, columns, x.dim(1), height, width})
                .Permuted({0, 3, 1, 2, 4, 5});
  std::vector<PatchElement> elements;
  for (int64_t i = 0; i < height * width; ++i) {
    PatchElement element{Selection::Whole(x.dims()), result};
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t within = axis == 0 ? i / width : i % width;
      const int64_t stride = patches.stride[axis];
      const int64_t origin = within * patches.dilation[axis] - patches.before[axis];
      const auto patches_before = [&](int64_t position) {
        return std::clamp<int64_t>((position - origin + stride - 1) / stride, 0,
                                   patches.count[axis]);
      };
      const int64_t first = patches_before(0);
      const int64_t count = patches_before(x.dim(2 + axis)) - first;
      element.image.Narrow(2 + axis, origin + first * stride, count, stride);
      element.columns.Narrow(2 + axis, first, count);
      element.columns.Narrow(4 + axis, within, 1);
    }
    elements.push_back(element);
  }
  return elements;
}

std::string_view SourceSlot(const OpView& op) {
  if (op.Has("Y@GRAD")) return "Y@GRAD";
  return op.Has("Out@GRAD") ? "Out@GRAD" : "X";
}

absl::StatusOr<Kernel> PrepareCut(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In(SourceSlot(setup));
  OARLOCK_ASSIGN_OR_RETURN(const auto elements, PatchElements(setup, x.type));
  std::vector<StridedLoop> loops;
  for (const auto& [image, columns] : elements) loops.emplace_back(image, columns, x.type.dtype());
  Lod lod;
  if (setup.type() == "im2sequence") {
    lod.emplace_back();
    for (int64_t i = 0; i <= x.type.dim(0); ++i)
      lod[0].push_back(out.type.dim(0) / x.type.dim(0) * i);
  }
  return Kernel([=](KernelArgs& args) {
    FillZeros(args.Out(out), out.type.byte_size());
    for (const StridedLoop& loop : loops) loop.Copy(args.In(x), args.Out(out));
    if (!lod.empty()) args.SetLod(out, lod);
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareSum(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In(SourceSlot(setup));
  const DType dtype = out.type.dtype();
  OARLOCK_ASSIGN_OR_RETURN(const Adder add, AdderFor(dtype));
  OARLOCK_ASSIGN_OR_RETURN(const auto elements, PatchElements(setup, out.type));
  std::vector<StridedLoop> loops;
  for (const auto& [image, columns] : elements) loops.emplace_back(columns, image, dtype);
  return Kernel([=](KernelArgs& args) {
    FillZeros(args.Out(out), out.type.byte_size());
    for (const StridedLoop& loop : loops) loop.Add(add, args.In(x), args.Out(out));
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("unfold", "Y", PrepareCut);
  RegisterSingle("im2sequence", "Out", PrepareCut);
  RegisterSingle("fold_grad", "X@GRAD", PrepareCut);
  RegisterSingle("fold", "Y", PrepareSum);
  RegisterSingle("unfold_grad im2sequence_grad", "X@GRAD", PrepareSum);
}

}  // namespace oarlock::tensor_ops
