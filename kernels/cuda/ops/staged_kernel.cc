#include "kernels/cuda/ops/staged_kernel.h"

#include "absl/strings/str_split.h"

namespace oarlock::cuda {
namespace {

void RegisterAll(std::string_view types, const KernelFactory& factory) {
  for (std::string_view type : absl::StrSplit(types, ' '))
    RegisterKernel(Device::kCuda, type, factory);
}

}  // namespace

void StagedKernel::WarnOfRefusal(std::string_view library) const {
  Stream::Of(*setup.stream())
      .Warn(absl::StrCat(library, " declines a ", setup.type(),
                         ", so a much slower kernel of Oarlock's computes it"));
}

void Register(std::string_view types, std::string_view alike,
              const std::function<absl::Status(StagedKernel&)>& write) {
  RegisterAll(types, [alike, write](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    Type first;
    for (std::string_view slot : absl::StrSplit(alike, ' ')) {
      const Type type = setup.Input(slot);
      if (!first) first = type;
      if (type && (type.dtype() != first.dtype() || !Holds(type.dtype())))
        return Unsupported(slot, " is ", type, ", which is not supported here");
    }
    StagedKernel staged(setup, first);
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

}  // namespace oarlock::cuda
