// The analysis as a pass, so that its decisions can be printed. `plan` and `run` call it
// themselves, after they have fixed the shapes of the inputs.
#include "passes/memory/inplace.h"
#include "passes/pass.h"

namespace oarlock {

OARLOCK_PASSES {
  DefinePass("inplace",
             "Marks the results that overwrite an operand, or are views or parts of one buffer")
      .KeepsGradients()
      .Run([](PassContext& context) -> absl::Status {
        OARLOCK_ASSIGN_OR_RETURN(const KnownValues known,
                                 InferTypes(context.graph(), {context.rewriter().evaluator()}));
        DecideSharing(context.graph(), known);
        return absl::OkStatus();
      });
}

}  // namespace oarlock
