// Makes one kernel of a body, a fusion or a primitive. Runs of element-wise primitives become
// chains, reshapes and broadcasts cost nothing, and temporaries share the workspace.
#pragma once

#include "kernels/elementwise/chain.h"
#include "ops/prim/prim.h"
#include "ops/prim/selection.h"

namespace oarlock::codegen {

// The loops that a back end has to have.
struct Loops {
  using Place = elementwise::Place;
  using Selection = tensor_ops::Selection;

  // Runs them in order. If they are the `last` stages, nothing else reads their temporaries.
  absl::StatusOr<Kernel> (*chains)(std::span<const elementwise::Chain>, bool last, KernelSetup&);
  // The two selections have the same dimensions. Bytes that are in place already may be skipped.
  absl::StatusOr<Kernel> (*copy)(const Place& source, const Selection& from, const Place& target,
                                 const Selection& to);
  Kernel (*fill)(const Place& target, const Tensor& elements);
  Kernel (*refuse_zeros)(const Place& count);  // Fails the run unless it is 0.
};

// Not for Combine::kSet.
inline elementwise::Fold FoldOf(Combine combine) {
  using enum elementwise::Fold;
  constexpr elementwise::Fold kFolds[] = {kSum, kProduct, kMax, kMin};
  return kFolds[static_cast<int>(combine)];
}

// Gives the device kernels for most primitives, and one for any op that has a body.
void RegisterGeneratedKernels(Device device, const Loops& loops);

}  // namespace oarlock::codegen
