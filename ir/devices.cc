#include "ir/devices.h"

#include "ir/schema.h"

namespace oarlock {

bool RunsOnDevice(const AttrReader& op) { return op.HasAttr(kRunsOn); }

bool OnDevice(const Variable& variable) { return FindAttr(variable.details().attrs, kLivesOn); }

std::string_view PlacedOn(const Graph& graph) {
  for (const Block* block : graph.blocks()) {
    for (const Variable* variable : block->variables()) {
      if (!OnDevice(*variable)) continue;
      const std::string_view name = AttrReader(variable->details().attrs, nullptr).String(kLivesOn);
      return name.empty() ? "?" : name;
    }
  }
  return "";
}

bool IsSetupData(const Use& use) {
  const Slot& slot = use.user().SlotOf(use);
  return use.get() &&
         (slot.kind == SlotKind::kAttribute || (slot.schema && slot.schema->setup_data));
}

}  // namespace oarlock
