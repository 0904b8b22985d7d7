#include "ir/verifier.h"

#include <algorithm>
#include <vector>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

size_t CountArguments(const Block& block, ValueKind kind) {
  return std::ranges::count(block.arguments(), kind, &Value::kind);
}

size_t CountRegionSlots(const std::vector<Slot>& slots) {
  return std::ranges::count(slots, SlotKind::kRegion, &Slot::kind);
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph)
      : graph_(graph),
        defined_(graph.value_id_bound()),
        pending_uses_(graph.value_id_bound()),
        declared_(graph.variable_id_bound()) {}

  absl::Status Run() {
    for (const Block* block : graph_.blocks()) {
      for (const Variable* variable : block->variables()) declared_[variable->id()] = true;
      OARLOCK_REQUIRE(!block->ops().empty() && block->yield().Is(kYield), "block ", block->index(),
                      " does not end with a yield");
    }
    for (const Block* block : graph_.blocks()) {
      if (!block->owner()) OARLOCK_RETURN_IF_ERROR(VerifyBlock(*block, 0));
    }
    OARLOCK_REQUIRE(std::ranges::all_of(pending_uses_, [](int32_t count) { return count == 0; }),
                    "a use-list holds an op that is not in the graph");
    return absl::OkStatus();
  }

 private:
  absl::Status Define(const Value& value) {
    OARLOCK_REQUIRE(value.home() || !value.HasUses(), "an absent result has uses");
    OARLOCK_REQUIRE(!value.home() || declared_[value.home()->id()], "the variable ", value.name(),
                    " was removed");
    defined_[value.id()] = true;
    for (const Use& use : value.uses()) {
      OARLOCK_REQUIRE(use.get() == &value, "the use-list of ", value.name(), " is broken");
      ++pending_uses_[value.id()];
    }
    return absl::OkStatus();
  }

  absl::Status VerifyBlock(const Block& block, int depth) {
    OARLOCK_REQUIRE(depth <= kMaxNesting, "blocks are nested more than ", kMaxNesting, " deep");
    for (const Value* argument : block.arguments()) {
      const bool top_kind =
          argument->kind() == ValueKind::kInput || argument->kind() == ValueKind::kState;
      OARLOCK_REQUIRE(top_kind == (&block == &graph_.top()), "the argument ", argument->name(),
                      " is of a kind that block ", block.index(), " cannot have");
      OARLOCK_RETURN_IF_ERROR(Define(*argument));
    }
    for (const Op& op : block.ops()) {
      if (const absl::Status status = VerifyOp(op); !status.ok())
        return InContext(status, Describe(op));
      for (const Block* region : op.regions())
        OARLOCK_RETURN_IF_ERROR(VerifyBlock(*region, depth + 1));
    }
    return absl::OkStatus();
  }

  absl::Status VerifyOp(const Op& op) {
    OARLOCK_REQUIRE(op.Is(kYield) == (&op == &op.block().yield()), "a yield must end its block");
    for (const Use& use : op.operands()) {
      const Value* value = use.get();
      if (!value) continue;
      OARLOCK_REQUIRE(defined_[value->id()], "it reads ", value->name(), " before that is written");
      OARLOCK_REQUIRE(&value->block() == &op.block(), "it reads ", value->name(),
                      " from another block");
      --pending_uses_[value->id()];
    }
    for (const Value& result : op.results()) OARLOCK_RETURN_IF_ERROR(Define(result));
    OARLOCK_REQUIRE(CountRegionSlots(op.signature().inputs) == op.regions().size() &&
                        CountRegionSlots(op.signature().outputs) == op.regions().size(),
                    "its slots do not match its regions");
    for (size_t i = 0; i < op.regions().size(); ++i) OARLOCK_RETURN_IF_ERROR(VerifyRegion(op, i));
    if (HasTrait(op, Trait::kFusion)) OARLOCK_RETURN_IF_ERROR(VerifyFusion(op));
    for (const Slot& slot : op.signature().inputs) {
      if (slot.kind == SlotKind::kKept) OARLOCK_RETURN_IF_ERROR(VerifyKept(op, slot));
    }
    for (const Sharing& sharing : op.sharing()) {
      OARLOCK_REQUIRE(static_cast<size_t>(sharing.operand) < op.operands().size() &&
                          op.operands()[sharing.operand].get() &&
                          static_cast<size_t>(sharing.result) < op.results().size(),
                      "it shares memory with an operand or result that it lacks");
    }
    return op.Is(kYield) ? VerifyYield(op) : absl::OkStatus();
  }

  static absl::Status VerifyFusion(const Op& op) {
    const Block* region = FusedBlock(op);
    OARLOCK_REQUIRE(region && std::ranges::all_of(op.operands(), &Use::get),
                    "it must have one result, and a region that binds each operand and yields it");
    const auto is_local = [&](const Value& value) {
      return !value.home() || (&value.home()->block() == region && !value.home()->persistable());
    };
    for (const Value* argument : region->arguments())
      OARLOCK_REQUIRE(is_local(*argument), argument->name(), " must be a variable of its region");
    for (const Op& inner : region->ops()) {
      OARLOCK_REQUIRE(inner.Is(kYield) || (inner.regions().empty() && inner.IsPure() &&
                                           inner.schema()->infer && !inner.Is(kUndef)),
                      inner.type(), " cannot be a part of a fusion");
      OARLOCK_REQUIRE(std::ranges::all_of(inner.results(), is_local), "the results of its ",
                      inner.type(), " must be variables of its region");
    }
    return absl::OkStatus();
  }

  static absl::Status VerifyKept(const Op& op, const Slot& slot) {
    const std::span<Value> results = op.Outputs(slot.name.str());
    OARLOCK_REQUIRE(results.size() == slot.size, "it keeps ", slot.size, " values for ",
                    results.size(), " in ", slot.name);
    for (const Use& use : op.operands(slot)) {
      const Value& result = results[use.index() - slot.begin];
      OARLOCK_REQUIRE((use.get() ? use.get()->home() : nullptr) == result.home(),
                      "the old contents of ", result.name(), " have another name");
    }
    return absl::OkStatus();
  }

  static absl::Status VerifyYield(const Op& yield) {
    for (const Use& use : yield.operands()) OARLOCK_REQUIRE(use.get(), "it yields @EMPTY@");
    for (const Use& use : yield.Inputs(kStateSlot)) {
      OARLOCK_REQUIRE(use.get()->home()->persistable(), "it yields ", use.get()->name(),
                      " as state, which is not persistable");
    }
    return absl::OkStatus();
  }

  static absl::Status VerifyRegion(const Op& op, size_t index) {
    const Block& body = *op.regions()[index];
    OARLOCK_REQUIRE(body.owner() == &op, "its region belongs to another op");
    const size_t carried = CountArguments(body, ValueKind::kCarried);
    const std::span<Use> operands = op.RegionOperands(index);
    const std::span<Value> results = op.RegionResults(index);
    const std::span<Use> yielded = body.yield().Inputs(kCarriedSlot);
    OARLOCK_REQUIRE(operands.size() == carried + CountArguments(body, ValueKind::kCaptured),
                    "its operands do not match its region's arguments");
    OARLOCK_REQUIRE(results.size() == carried && yielded.size() == carried, "it carries ", carried,
                    " values, but has ", yielded.size(), " yielded and ", results.size(),
                    " as results");
    for (size_t i = 0; i < operands.size(); ++i) {
      const Value& argument = *body.arguments()[i];
      const auto at_home = [&](const Value* value) {
        return value && value->home() == argument.home();
      };
      OARLOCK_REQUIRE(at_home(operands[i].get()) &&
                          (i >= carried || (at_home(yielded[i].get()) && at_home(&results[i]))),
                      argument.name(), " must keep its name into and out of the region");
    }
    for (const Value* argument : body.arguments()) {
      OARLOCK_REQUIRE(
          argument->kind() != ValueKind::kSaved ||
              (body.forward() && FindYielded(*body.forward(), kSavedSlot, argument->name())),
          "its forward block does not save ", argument->name());
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  std::vector<bool> defined_;
  std::vector<int32_t> pending_uses_;  // In the use-list, but not yet met as operands.
  std::vector<bool> declared_;
};

}  // namespace

absl::Status Verify(const Graph& graph) { return Verifier(graph).Run(); }

}  // namespace oarlock
