// Erases what no output, state or effect depends on: ops, whole loops, and the carried and captured
// values of regions. Liveness is marked from those roots, so that a value which only feeds itself
// round a loop is dead too.
#include <algorithm>

#include "ir/regions.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/pass.h"

namespace oarlock {
namespace {

class Liveness {
 public:
  explicit Liveness(const Graph& graph)
      : ops_(graph.op_id_bound()), values_(graph.value_id_bound()) {
    for (const Block* block : graph.blocks()) {
      for (const Value* argument : block->arguments()) {
        if (argument->kind() == ValueKind::kCarried) carried_[{block, argument->home()}] = argument;
      }
    }
    for (const Op* op : EditableOps(graph)) {
      const bool region_end = op->Is(kYield) && op->block().owner();
      if (!region_end && !op->IsPure()) Mark(*op);
    }
    while (!pending_.empty()) {
      const Value& value = *pending_.back();
      pending_.pop_back();
      Propagate(value);
    }
  }

  bool IsLive(const Op& op) const { return op.id() >= ops_.size() || ops_[op.id()]; }
  bool IsLive(const Value& value) const { return values_[value.id()]; }

 private:
  void Mark(const Value* value) {
    if (!value || values_[value->id()]) return;
    values_[value->id()] = true;
    pending_.push_back(value);
  }

  void Mark(const Op& op) {
    if (ops_[op.id()]) return;
    ops_[op.id()] = true;
    const bool selective = !op.regions().empty() && HasFreeArguments(op);
    for (const Use& use : op.operands()) {
      if (!selective || op.SlotOf(use).kind != SlotKind::kRegion) Mark(use.get());
    }
    // While an op writes an outer variable, the region has to carry it.
    if (op.block().owner() && ControlRegions(op).empty()) {
      for (const Value& result : op.results()) Mark(carried_.lookup({&op.block(), result.home()}));
    }
    for (const Block* region : ControlRegions(op)) {
      ops_[region->yield().id()] = true;
      if (const Value* condition = op.Input("Condition"))
        Mark(carried_.lookup({region, condition->home()}));
      if (selective) continue;
      for (const Value* argument : region->arguments()) Mark(argument);
      for (const Use& use : region->yield().operands()) Mark(use.get());
    }
  }

  void Propagate(const Value& value) {
    if (const Op* op = value.op()) {
      Mark(*op);
      if (op->regions().size() == 1 && op->SlotOf(value).kind == SlotKind::kRegion)
        Mark(op->regions()[0]->arguments()[&value - op->RegionResults().data()]);
    } else if (value.kind() == ValueKind::kCarried || value.kind() == ValueKind::kCaptured) {
      Mark(OperandOf(value)->get());
      if (value.kind() == ValueKind::kCarried)
        Mark(value.block().yield().Inputs(kCarriedSlot)[value.index()].get());
    }
  }

  std::vector<bool> ops_;
  std::vector<bool> values_;
  std::vector<const Value*> pending_;
  llvm::DenseMap<std::pair<const Block*, const Variable*>, const Value*> carried_;
};

class Sweeper {
 public:
  Sweeper(Rewriter& rewriter, const Liveness& liveness)
      : rewriter_(rewriter), liveness_(liveness) {}

  // Backwards, so that readers go first.
  void Sweep(const Block& block) {
    std::vector<Op*> ops;
    for (Op& op : block.ops()) {
      if (!liveness_.IsLive(op) || !op.regions().empty()) ops.push_back(&op);
    }
    for (Op* op : llvm::reverse(ops)) {
      if (op->erased()) continue;
      if (liveness_.IsLive(*op)) {
        if (IsEditable(*op->regions()[0])) SweepRegion(*op);
        continue;
      }
      rewriter_.Apply("dead-op", *op, [&] {
        rewriter_.Erase(*op);
        return true;
      });
    }
  }

 private:
  void SweepRegion(Op& op) {
    Block& body = *op.regions()[0];
    ArgumentEdit edit;
    for (Value* argument : body.arguments()) {
      if (liveness_.IsLive(*argument)) continue;
      edit.drop.push_back(argument);
      if (argument->kind() != ValueKind::kCarried) continue;
      Use& yielded = body.yield().Inputs(kCarriedSlot)[argument->index()];
      if (yielded.get() == argument) continue;
      rewriter_.Apply("dead-yield", op, [&] {
        rewriter_.SetOperand(yielded, argument);
        return true;
      });
    }
    Sweep(body);
    if (edit.drop.empty()) return;
    rewriter_.Apply("dead-arguments", op, [&] {
      rewriter_.EditArguments(op, edit);
      return true;
    });
  }

  Rewriter& rewriter_;
  const Liveness& liveness_;
};

// Once its gradient op is gone, a region need not save values for it.
bool ForgetSavedValues(Rewriter& rewriter) {
  const std::span<Block* const> blocks = rewriter.graph().blocks();
  std::vector<bool> has_gradient(blocks.size());
  for (const Block* block : blocks) {
    if (block->forward() && !block->ops().empty()) has_gradient[block->forward()->index()] = true;
  }
  bool changed = false;
  for (const Block* block : blocks) {
    if (block->ops().empty() || has_gradient[block->index()] ||
        block->yield().Inputs(kSavedSlot).empty())
      continue;
    Op& yield = block->yield();
    changed |= rewriter.Apply("dead-saved-values", yield, [&] {
      rewriter.Rebuild(yield, OpSpec(yield).In(kSavedSlot, nullptr));
      return true;
    });
  }
  return changed;
}

absl::Status EliminateDeadCode(PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  do {
    const Liveness liveness(context.graph());
    Sweeper(rewriter, liveness).Sweep(context.graph().top());
    rewriter.Finish();
  } while (ForgetSavedValues(rewriter));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("dce", "Erases ops, loops and loop state that nothing needs")
      .KeepsGradients()
      .Run(EliminateDeadCode);
}

}  // namespace oarlock
