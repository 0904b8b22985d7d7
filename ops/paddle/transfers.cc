// The copies between host and device that `place-on-cuda` adds.
#include "ir/devices.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {

OARLOCK_SCHEMAS {
  for (std::string_view type : {kToDevice, kToHost}) {
    Define(type)
        .In("X")
        .Out("Out")
        .MayBeUndefined("X")
        .Infer(SameType("X", "Out"))
        .Is(Trait::kForwards)
        .Is(Trait::kOarlockOnly);
  }
}

}  // namespace oarlock
