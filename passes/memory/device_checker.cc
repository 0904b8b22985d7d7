#include "passes/memory/device_checker.h"

#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

absl::Status Require(const Value& value, bool on_device) {
  OARLOCK_REQUIRE(OnDevice(value) == on_device, value.name(), " must lie on the ",
                  on_device ? "device" : "host");
  OARLOCK_REQUIRE(!on_device || !value.type() || value.type().dense(), value.name(), " is ",
                  value.type(), ", which cannot lie on the device");
  return absl::OkStatus();
}

// What goes round a loop or from step to step keeps its variable, and so its side.
bool StaysWhereItIs(const Op& op, const Slot& slot) {
  return slot.kind == SlotKind::kRegion ||
         (op.Is(kYield) && (slot.name == kCarriedSlot || slot.name == kStateSlot));
}

absl::Status CheckOp(const Op& op) {
  const bool on_device = OnDevice(op);
  OARLOCK_REQUIRE(!on_device || (op.schema() && op.schema()->infer && !IsTransfer(op)),
                  "it cannot run on the device");
  for (const Use& use : op.operands()) {
    if (!use.get() || StaysWhereItIs(op, op.SlotOf(use))) continue;
    // The gradient of a region makes zeros in the likeness of operands that it does not read.
    if (!use.ReadsData() && op.regions().empty()) continue;
    OARLOCK_RETURN_IF_ERROR(
        Require(*use.get(), op.Is(kToHost) || (on_device && !IsSetupData(use))));
  }
  for (const Value& result : op.results()) {
    if (!op.Writes(result) || op.Is(kUndef) || StaysWhereItIs(op, op.SlotOf(result))) continue;
    OARLOCK_RETURN_IF_ERROR(Require(result, on_device || op.Is(kToDevice)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDevices(const Graph& graph) {
  for (const Block* block : graph.blocks()) {
    if (IsFused(*block)) continue;
    for (const Value* argument : block->arguments()) {
      const ValueKind kind = argument->kind();
      if (kind == ValueKind::kInput || kind > ValueKind::kCaptured)
        OARLOCK_RETURN_IF_ERROR(Require(*argument, false));
    }
    for (const Op& op : block->ops()) {
      if (const absl::Status status = CheckOp(op); !status.ok())
        return InContext(status, Describe(op));
    }
  }
  return absl::OkStatus();
}

}  // namespace oarlock
