#include "kernels/cuda/ops/staged_kernel.h"

#include "absl/strings/str_split.h"

namespace oarlock::cuda {
namespace {

void RegisterAll(std::string_view types, const KernelFactory& factory) {
  for (std::string_view type : absl::StrSplit(types, ' '))
    RegisterKernel(Device::kCuda, type, factory);
}

}  // namespace

void Register(std::string_view types, std::string_view floats,
              const std::function<absl::Status(StagedKernel&)>& write) {
  RegisterAll(types, [floats, write](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    for (std::string_view slot : absl::StrSplit(floats, ' ')) {
      const Type type = setup.Input(slot);
      if (type && type.dtype() != DType::kF32) return Unsupported(slot, " is ", type, ", not f32");
    }
    StagedKernel staged(setup, Type(DType::kF32, {}));
    OARLOCK_RETURN_IF_ERROR(write(staged));
    return staged.Finish();
  });
}

void RegisterSingle(std::string_view types, std::string_view slot,
                    const std::function<absl::Status(StagedKernel&, const Place&)>& write) {
  RegisterAll(types, [slot, write](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    const Result out = setup.Out(slot);
    if (out && !out.type.IsStatic()) return Unsupported("a result is ", out.type);
    StagedKernel staged(setup, out.type);
    if (out && out.type.size() > 0) OARLOCK_RETURN_IF_ERROR(write(staged, out));
    return staged.Finish();
  });
}

absl::Status BlendAxes(StagedKernel& staged, Place source, const Place& target,
                       std::vector<AxisWeights> axes, bool gradient) {
  if (source.dtype != DType::kF32) return Unsupported("only f32 is supported");
  if (axes.empty()) staged.Then(Copying(source, target));
  // The innermost axis has no quads, so it goes where the tensor is smallest when it is enlarged.
  if (!gradient) std::ranges::reverse(axes);
  for (AxisWeights& axis : axes) {
    if (gradient) {
      for (Weight& weight : axis.weights) std::swap(weight.source, weight.target);
    }
    Dims dims = source.dims;
    const int64_t length = dims[axis.axis] = gradient ? axis.source_length : axis.target_length;
    const Place next = &axis == &axes.back() ? target : staged.Temporary(dims);
    staged.Then(Blending(source, next, axis.axis, length, std::move(axis.weights)));
    source = next;
  }
  return absl::OkStatus();
}

}  // namespace oarlock::cuda
