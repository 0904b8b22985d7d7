// Lowering makes a new graph, which no pass can. So commands lower a PIR program as they load it
// for any pipeline (ModelOptions::Load), and this pass is the pipeline that asks for nothing more.
#include "converters/pir/pir.h"
#include "passes/pass.h"

namespace oarlock {

OARLOCK_PASSES {
  DefinePass("lower-pir", "Translates a Paddle 3 program to ProgramDesc ops; other passes imply it")
      .Run([](PassContext& context) {
        OARLOCK_REQUIRE(!IsPir(context.graph()), "call LowerPir before running passes");
        return absl::OkStatus();
      });
}

}  // namespace oarlock
