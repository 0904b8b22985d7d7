// Ops that compute nothing: they print, check or order.
#include "ir/schema.h"

namespace oarlock {

OARLOCK_SCHEMAS {
  Define("print")
      .Opaque("it writes to standard error")
      .In("In")
      .Out("Out")
      .RequiredAttr("first_n", AttrKind::kInt)
      .RequiredAttr("message", AttrKind::kString)
      .RequiredAttr("summarize", AttrKind::kInt)
      .Attr("print_tensor_name", true)
      .Attr("print_tensor_type", true)
      .Attr("print_tensor_shape", true)
      .Attr("print_tensor_layout", true)
      .Attr("print_tensor_lod", true)
      .Attr("print_phase", "BOTH")
      .Attr("is_forward", true)
      .Infer(SameType("In", "Out"))
      .View("In", "Out")
      .HasEffect(Effect::kIo)
      .Differentiable();
  Define("assert")
      .Opaque("it can stop the run")
      .In("Cond Data*")
      .Attr("summarize", int64_t{-1})
      .HasEffect(Effect::kIo)
      .Infer([](ShapeContext& op) {
        OARLOCK_REQUIRE(
            op.Input("Cond").dtype() == DType::kBool && MayEqual(op.Input("Cond").size(), 1),
            "Cond must be one bool, but is ", op.Input("Cond"));
        return absl::OkStatus();
      });
  Define("depend")
      .Opaque("it only orders other ops")
      .In("X Dep*")
      .Out("Out")
      .ShapeOnly("Dep")
      .BindsNames("Dep")
      .Tied("X", "Out")
      .Infer(SameType("X", "Out"))
      .View("X", "Out");
}

}  // namespace oarlock
