#include "passes/pass.h"

namespace oarlock {

OARLOCK_PASSES {
  Pattern x = m::Any();
  DefinePass("fuse-square", "Turns x * x into square(x)")
      .Add({"square", m::Op("elementwise_mul", {x, x}), m::Op("square", {x})});
}

}  // namespace oarlock
