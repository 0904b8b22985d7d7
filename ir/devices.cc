#include "ir/devices.h"

#include <algorithm>

#include "ir/schema.h"

namespace oarlock {

bool RunsOnDevice(const AttrReader& op) { return op.String(kRunsOn) == kCuda; }

bool OnDevice(const Variable& variable) {
  return AttrReader(variable.details().attrs, nullptr).String(kLivesOn) == kCuda;
}

bool IsPlaced(const Graph& graph) {
  return std::ranges::any_of(graph.blocks(), [](const Block* block) {
    return std::ranges::any_of(block->variables(),
                               [](const Variable* variable) { return OnDevice(*variable); });
  });
}

bool IsSetupData(const Use& use) {
  const Slot& slot = use.user().SlotOf(use);
  return use.get() &&
         (slot.kind == SlotKind::kAttribute || (slot.schema && slot.schema->setup_data));
}

}  // namespace oarlock
