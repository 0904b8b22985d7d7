// Makes one kernel of a body, a fusion or a primitive. Runs of element-wise primitives become
// chains, reshapes and broadcasts cost nothing, and temporaries share the workspace.
#pragma once

#include "kernels/elementwise/chain.h"
#include "ops/prim/selection.h"

namespace oarlock::codegen {

// The loops that a back end has to have.
struct Loops {
  using Place = elementwise::Place;
  using Selection = tensor_ops::Selection;

  absl::StatusOr<Kernel> (*chain)(const elementwise::Chain&, KernelSetup&);
  // The two selections have the same dimensions. Bytes that are in place already may be skipped.
  absl::StatusOr<Kernel> (*copy)(const Place& source, const Selection& from, const Place& target,
                                 const Selection& to);
  Kernel (*fill)(const Place& target, const Tensor& elements);
  bool on_host;  // Whether a kernel can look at what it has computed.
};

// Gives the device kernels for most primitives, and one for any op that has a body.
void RegisterGeneratedKernels(Device device, const Loops& loops);

}  // namespace oarlock::codegen
