// set_value and its gradient. Paddle 3's gradient op is a copy, so the overwritten slice keeps its
// gradient. The true one has zeros there, and takes its bounds from the forward op.
#include "converters/pir/graph_form.h"
#include "converters/pir/rules.h"

namespace oarlock::pir {
namespace {

bool Feeds(const Op& earlier, const Op& later) {
  llvm::DenseSet<const Op*> seen;
  std::vector<const Op*> pending = {&later};
  while (!pending.empty()) {
    const Op* op = pending.back();
    pending.pop_back();
    if (op == &earlier) return true;
    if (!op || &op->block() != &earlier.block() || op->IsBefore(earlier) || !seen.insert(op).second)
      continue;
    for (const Use& use : op->operands()) pending.push_back(use.get() ? use.get()->op() : nullptr);
  }
  return false;
}

// Nothing links the two. But if each set_value of a type feeds the next, their gradient ops must
// come in the opposite order. Null otherwise.
const Op* ForwardOf(const Op& gradient) {
  const Type type = gradient.results()[0].type();
  std::vector<const Op*> forward;
  std::vector<const Op*> backward;
  for (const Op& op : gradient.block().ops()) {
    if (op.results().empty() || op.results()[0].type() != type) continue;
    if (BaseName(op) == "set_value" && !op.results()[0].stop_gradient()) forward.push_back(&op);
    if (op.type() == gradient.type()) backward.push_back(&op);
  }
  if (forward.size() != backward.size()) return nullptr;
  for (size_t i = 1; i < forward.size(); ++i) {
    if (!Feeds(*forward[i - 1], *forward[i])) return nullptr;
  }
  return forward.rbegin()[std::ranges::find(backward, &gradient) - backward.begin()];
}

}  // namespace

absl::Status FinishSetValue(Translation& op) {
  const DType dtype = op.Output("Out").dtype();
  if (const std::optional<AttrValue> values = ReadAttr(op.from, "values")) {
    OARLOCK_REQUIRE(values->strings.empty(), "its values are not real numbers");
    const AttrKind kind =
        dtype == DType::kBool ? AttrKind::kBools : AsElements(*values, dtype).kind;
    OARLOCK_RETURN_IF_ERROR(op.Set("values", values->As(kind)));
  }
  OARLOCK_RETURN_IF_ERROR(op.Set("dtype", static_cast<int>(dtype)));
  op.lowering.SetValueOf(op.from) = op.to;
  return absl::OkStatus();
}

absl::Status FinishSetValueGrad(Translation& op) {
  const Op* forward = ForwardOf(op.from);
  OARLOCK_REQUIRE(forward && !op.lowering.SetValueOf(*forward).type.empty(),
                  "the program does not say which slice it belongs to; assign a tensor to the "
                  "slice, in place of a number");
  DraftOp zeroing = op.lowering.SetValueOf(*forward);
  zeroing.inputs["Input"] = op.to.inputs["Input"];
  zeroing.outputs = op.to.outputs;
  op.to = std::move(zeroing);
  OARLOCK_RETURN_IF_ERROR(op.Set("shape", Dims{1}));
  return op.Set("values", AsElements(AttrValue(0.0), op.Output("Out").dtype()));
}

}  // namespace oarlock::pir
