// Here, since the folder of the passes may not use that of the converters.
#include "converters/pir/pir.h"
#include "passes/pass.h"

namespace oarlock {

OARLOCK_PASSES {
  DefinePass("lower-pir", "Translates a Paddle 3 program to ProgramDesc ops; other passes imply it")
      .KeepsGradients()
      .DefaultGoal(Goal::kRun)
      .ChangesFlags()
      .Run([](PassContext& context) { return LowerPir(context.rewriter()); });
}

}  // namespace oarlock
