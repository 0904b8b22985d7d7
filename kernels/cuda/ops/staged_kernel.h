// A kernel for the device is a list of chains and stages.
#pragma once

#include <functional>
#include <string_view>

#include "kernels/cuda/stages.h"
#include "kernels/elementwise/builder.h"

namespace oarlock::cuda {

using elementwise::Apply;
using elementwise::Expr;

class StagedKernel : public elementwise::KernelBuilder {
 public:
  StagedKernel(KernelSetup& setup, Type type) : KernelBuilder(setup, type), setup(setup) {}

  void Then(absl::StatusOr<Kernel> stage) { KernelBuilder::Then(std::move(stage), Device::kCuda); }
  // Says that a slow kernel of ours takes over what a library has declined.
  void WarnOfRefusal(std::string_view library) const;

  KernelSetup& setup;
};

// Op types are separated by spaces. The op's operands in `alike` must have one element type, in
// which its chains compute.
void Register(std::string_view types, std::string_view alike,
              const std::function<absl::Status(StagedKernel&)>& write);
// For ops with one result, in `slot`. The kernel is written only if that has elements, and its
// chains have that type and shape.
void RegisterSingle(std::string_view types, std::string_view slot,
                    const std::function<absl::Status(StagedKernel&, const Place&)>& write);

}  // namespace oarlock::cuda
