// The loops of which the GPU's kernels for primitives, bodies and fusions are made.
#include "kernels/codegen/generate.h"
#include "kernels/cuda/chain.h"
#include "kernels/cuda/stages.h"

namespace oarlock::cuda {

OARLOCK_KERNELS {
  codegen::RegisterGeneratedKernels(
      Device::kCuda, {.chain = Compile, .copy = Copying, .fill = Filling, .on_host = false});
}

}  // namespace oarlock::cuda
