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
  // Its chains compute in f32, or else in i64 if `type` holds integers.
  StagedKernel(KernelSetup& setup, Type type) : KernelBuilder(setup, type), setup(setup) {}

  void Then(absl::StatusOr<Kernel> stage) { KernelBuilder::Then(std::move(stage), Device::kCuda); }
  // A place for a result that a library writes even if the op lacks it.
  Place OrTemporary(const Place& place, const Dims& dims) {
    return place ? place.As(dims) : Temporary(dims);
  }

  KernelSetup& setup;
};

// Op types are separated by spaces. The op's operands in `floats` must be f32.
void Register(std::string_view types, std::string_view floats,
              const std::function<absl::Status(StagedKernel&)>& write);
// For ops with one result, in `slot`. The staged is written only if that has elements, and its
// chains have that type and shape.
void RegisterSingle(std::string_view types, std::string_view slot,
                    const std::function<absl::Status(StagedKernel&, const Place&)>& write);

// Applies a sparse matrix along each of several axes, or for a gradient their transposes.
struct AxisWeights {
  int axis;
  int64_t source_length;
  int64_t target_length;
  std::vector<Weight> weights;
};
absl::Status BlendAxes(StagedKernel& staged, Place source, const Place& target,
                       std::vector<AxisWeights> axes, bool gradient);

}  // namespace oarlock::cuda
