// The copies that are added between kernels: to another device, or to another element type.
#include "ir/devices.h"
#include "ir/regions.h"
#include "ops/prim/prim.h"

namespace oarlock {

OARLOCK_SCHEMAS {
  for (std::string_view type : {kToDevice, kToHost}) {
    Define(type)
        .In("X")
        .Out("Out")
        .MayBeUndefined("X")
        .Infer(SameType("X", "Out"))
        .Is(Trait::kForwards)
        .Is(Trait::kOarlockOnly)
        .Opaque("it moves a tensor between devices");
  }
  // Paddle's AMP brings a flag to the host with it. Here the placement decides where values lie.
  Define("memcpy")
      .In("X")
      .Out("Out")
      .RequiredAttr("dst_place_type", AttrKind::kInt)
      .Body([](BodyContext& op) { op.Set("Out", Copy(op.In("X"))); });
  Define("transfer_dtype")
      .In("X")
      .Out("Out")
      .RequiredAttr("out_dtype", AttrKind::kInt)
      .Body(
          [](BodyContext& op) { op.Set("Out", Convert(op.In("X"), DTypeNamed(op, "out_dtype"))); });
}

}  // namespace oarlock
