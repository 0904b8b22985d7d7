#include "runtime/structure.h"

#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

absl::Status CheckSlots(const std::vector<Slot>& slots) {
  for (const Slot& slot : slots) {
    if (!slot.schema) continue;
    OARLOCK_REQUIRE(&*std::ranges::find(slots, slot.schema, &Slot::schema) == &slot, "the slot ",
                    slot.name, " is given twice");
  }
  return absl::OkStatus();
}

absl::Status CheckOp(const Op& op) {
  if (!op.schema()) return absl::OkStatus();
  OARLOCK_RETURN_IF_ERROR(CheckSlots(op.signature().inputs));
  OARLOCK_RETURN_IF_ERROR(CheckSlots(op.signature().outputs));
  const bool nests = HasTrait(op, Trait::kLoop) || HasTrait(op, Trait::kBranch);
  OARLOCK_REQUIRE(ControlRegions(op).size() == (nests ? 1 : 0),
                  nests ? "it must have one block of its own" : "it cannot have a block");
  OARLOCK_REQUIRE(!op.Is("feed") || (op.results().size() == 1 && op.Output("Out")),
                  "it must have one result, in Out");
  OARLOCK_REQUIRE(!op.Is("feed") || op.block().index() == 0, "only the top block can be fed");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckStructure(const Graph& graph) {
  absl::Status status;
  Walk(graph.top(), [&](const Op& op) {
    if (!status.ok()) return;
    if (status = CheckOp(op); !status.ok()) status = InContext(status, Describe(op));
  });
  return status;
}

}  // namespace oarlock
