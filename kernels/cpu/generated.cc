// The loops of which the CPU's kernels for primitives, bodies and fusions are made.
#include "kernels/codegen/generate.h"
#include "kernels/cpu/elementwise/compile.h"
#include "kernels/cpu/tensor/strided_loop.h"

namespace oarlock {
namespace {

using elementwise::Place;
using tensor_ops::Selection;

absl::StatusOr<Kernel> Copying(const Place& source, const Selection& from, const Place& target,
                               const Selection& to) {
  return Kernel([=, loop = tensor_ops::StridedLoop(from, to, source.dtype)](KernelArgs& args) {
    loop.Copy(source.Address(args), target.Address(args));
    return absl::OkStatus();
  });
}

Kernel Filling(const Place& target, const Tensor& elements) {
  return [=](KernelArgs& args) {
    CopyBytes(target.Address(args), elements.data(), elements.byte_size());
    return absl::OkStatus();
  };
}

}  // namespace

OARLOCK_KERNELS {
  codegen::RegisterGeneratedKernels(Device::kCpu, {.chains = elementwise::CompileForCpu,
                                                   .copy = Copying,
                                                   .fill = Filling,
                                                   .refuse_zeros = elementwise::RefusingZeros});
}

}  // namespace oarlock
