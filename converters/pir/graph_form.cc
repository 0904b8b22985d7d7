#include "converters/pir/graph_form.h"

#include "absl/strings/strip.h"
#include "ir/regions.h"

namespace oarlock::pir {

std::string_view BaseName(const Op& op) {
  std::string_view name = op.type().str();
  return absl::ConsumePrefix(&name, "pd_op.") ? absl::StripSuffix(name, "_") : "";
}

std::string_view BoundName(const Op& op) {
  if (op.Is("pd_op.fetch")) return op.attrs().String("name");
  if (op.Is("builtin.set_parameter")) return op.attrs().String("parameter_name");
  return op.Is("builtin.shadow_output") ? op.attrs().String("output_name") : "";
}

bool IsSource(const Op& op) { return op.Is(kParameter) || op.Is(kData) || op.Is("pd_op.feed"); }

const Value* OverwrittenOperand(const Op& op) {
  const std::string_view name = BaseName(op);
  // A gradient op is in place only where Paddle's pass found its operand dead.
  if (!op.type().str().ends_with('_') || name.ends_with("_grad") || name == "share_data")
    return nullptr;
  return op.Input(kOperands, name == "assign_out" || name == "where" ? 1 : 0);
}

const Value* Uncaptured(const Value* value) {
  while (value && value->kind() == ValueKind::kCaptured) value = OperandOf(*value)->get();
  return value;
}

}  // namespace oarlock::pir
