#include "runtime/gradient_check.h"

#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock {
namespace {

// The forward op of a gradient region, or null for any other block.
const Op* ForwardOp(const Block& block) {
  const bool gradient = block.owner() && HasTrait(*block.owner(), Trait::kGradientRegion);
  return gradient && block.forward() ? block.forward()->owner() : nullptr;
}

// The variables of that kind that a loop or branch writes, and that had a value before.
std::vector<const Variable*> Overwritten(const Op& op, TypeKind kind = TypeKind::kDense) {
  std::vector<const Variable*> variables;
  for (const Use& use : op.RegionOperands().first(op.RegionResults().size())) {
    const Value* value = use.get();
    while (value->kind() == ValueKind::kCarried &&
           HasTrait(*value->block().owner(), Trait::kBranch))
      value = OperandOf(*value)->get();
    if (value->type().kind() == kind && !(value->op() && value->op()->Is(kUndef)))
      variables.push_back(value->home());
  }
  return variables;
}

// Whether it is taken or not, a branch that overwrites x gives x's old value the wrong gradient:
// zeros if the branch reads x too, and otherwise that of the new value.
absl::Status CheckBranch(const Op& op, const Op& forward) {
  const std::vector<const Variable*> overwritten = Overwritten(forward);
  const auto is_passed_on = [&](const Use& use) {
    return op.IsBefore(use.user()) && !use.user().Is(op.type().str());
  };
  for (const Variable* variable : overwritten) {
    const std::string name = GradientName(variable->name());
    for (const Use& use : op.Inputs("Out@GRAD")) {
      const Value* given = use.get();
      if (!given || !given->name().starts_with(name) || (given->op() && given->op()->Is(kUndef)))
        continue;
      const bool replaced = std::ranges::any_of(GradientLinks(op), [&](const GradientLink& link) {
        return link.input->get()->home() == variable;
      });
      OARLOCK_REQUIRE(!replaced && std::ranges::none_of(given->uses(), is_passed_on),
                      "its branch overwrites ", variable->name(),
                      ", whose earlier value has a gradient too");
    }
  }
  const std::vector<const Variable*> arrays = Overwritten(forward, TypeKind::kArray);
  for (const GradientLink& link : GradientLinks(op)) {
    const std::string name = GradientName(link.input->get()->name());
    OARLOCK_REQUIRE(std::ranges::count(arrays, link.input->get()->home()) == 0,
                    "it would drop what ", name, " holds for the elements from before its branch");
    OARLOCK_REQUIRE(link.yielded || !FindYielded(*op.regions()[0], kCarriedSlot, name),
                    "it would give zeros for ", name, ", which its block does not declare");
  }
  return absl::OkStatus();
}

// Whether a gradient of the value would flow on to an argument of its block.
bool PassesGradient(const Value& last) {
  llvm::DenseSet<const Value*> seen;
  std::vector<const Value*> pending = {&last};
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!IsFloat(value->type().dtype()) || value->stop_gradient() || !seen.insert(value).second)
      continue;
    const Op* op = value->op();
    if (!op) return true;
    if (!op->schema() || !op->schema()->differentiable) continue;
    for (const Use& use : op->operands()) {
      if (use.get() && use.ReadsData()) pending.push_back(use.get());
    }
  }
  return false;
}

// Paddle leaves a loop or branch out of the gradient of the loop around it, if its result reaches
// the loss only by way of a later iteration.
absl::Status CheckInnerRegions(const Block& backward) {
  llvm::StringSet<> gradients;
  llvm::DenseMap<const Op*, const Block*> gradient_of;
  for (const Op& op : backward.ops()) {
    for (const Block* region : ControlRegions(op)) gradient_of[ForwardOp(*region)] = region;
    for (const Use& use : op.operands()) {
      if (use.get() && !op.Is(kYield) && !(use.get()->op() && use.get()->op()->Is(kUndef)))
        gradients.insert(use.get()->name());
    }
  }
  for (const Op& op : backward.forward()->ops()) {
    if (!HasTrait(op, Trait::kLoop) && !HasTrait(op, Trait::kBranch)) continue;
    const Block* region = gradient_of.lookup(&op);
    for (const Use& last : op.regions()[0]->yield().Inputs(kCarriedSlot)) {
      const std::string name = GradientName(last.get()->name());
      const bool taken = region && std::ranges::count(region->arguments(), name, &Value::name) > 0;
      OARLOCK_REQUIRE(taken || !gradients.contains(name) || !PassesGradient(*last.get()),
                      "Paddle has left out the gradient of ", Describe(op),
                      "; let the loss use every state of the loop, if only times 0");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLoop(const Op& op, const Op& forward) {
  const std::vector<const Variable*> states = Overwritten(forward);
  for (const GradientLink& link : GradientLinks(op)) {
    const Value& input = *link.input->get();
    OARLOCK_REQUIRE(link.bound || !link.yielded || std::ranges::count(states, input.home()) == 0,
                    "it does not hand the gradient of ", input.name(),
                    " from one iteration to the one before, as happens if the body reads that "
                    "after it has set it");
  }
  return CheckInnerRegions(*op.regions()[0]);
}

// The value that an argument stands for, as far out and as far forward as that is one value.
const Value* Source(const Value* value) {
  const Block& block = value->block();
  if (value->kind() == ValueKind::kSaved)
    return Source(FindYielded(*block.forward(), kSavedSlot, value->name())->get());
  const bool passed =
      value->kind() == ValueKind::kCaptured ||
      (value->kind() == ValueKind::kCarried && HasTrait(*block.owner(), Trait::kBranch));
  return passed && OperandOf(*value) ? Source(OperandOf(*value)->get()) : value;
}

// Finds the gradient ops that read a loop's state when it no longer holds what their forward ops
// saw.
class StaleReads {
 public:
  StaleReads(const Block& forward, const llvm::DenseSet<const Variable*>& states)
      : states_(states) {
    for (const Op& op : forward.ops()) {
      for (const Value& result : op.results()) writers_[result.home()].push_back(&op);
    }
  }

  absl::Status Check(const Op& op) const {
    if (!ControlRegions(op).empty()) return absl::OkStatus();
    for (const Use& use : op.operands()) {
      if (!use.get() || !use.ReadsData() || !states_.contains(use.get()->home())) continue;
      const Op* forward = ForwardOf(op);
      const Value* wanted = forward ? Counterpart(*forward, use) : nullptr;
      const Value* found = Source(use.get());
      // What the gradient block computes itself, it has put right on purpose.
      const bool recomputed = found->op() && &found->block() == &op.block() && op.block().owner();
      OARLOCK_REQUIRE(!wanted || recomputed || Source(wanted) == found, "it needs the value of ",
                      wanted->name(), " from ", Describe(*forward),
                      ", which a loop has overwritten; give the loop a copy, made with assign");
    }
    return absl::OkStatus();
  }

 private:
  // What the forward op has in the place of that operand, if it has the same name.
  static const Value* Counterpart(const Op& forward, const Use& use) {
    const Slot& slot = use.user().SlotOf(use);
    const size_t index = use.index() - slot.begin;
    const Value* value = forward.Input(slot.name.str(), index);
    if (!value) value = forward.Output(slot.name.str(), index);
    return value && value->home() == use.get()->home() ? value : nullptr;
  }

  // Of `T_grad` that reads y@GRAD: the one op of type T that writes y. Null if that is unclear.
  const Op* ForwardOf(const Op& op) const {
    const std::string_view type = ForwardType(op);
    if (type.empty()) return nullptr;
    for (const Use& use : op.operands()) {
      if (!use.get() || ForwardSlot(op.SlotOf(use)).empty()) continue;
      const std::string_view name = use.get()->name();
      auto writers = writers_.lookup(op.block().Find(name.substr(0, name.rfind(kGradientMark))));
      std::erase_if(writers, [&](const Op* writer) { return !writer->Is(type); });
      if (writers.size() == 1) return writers[0];
    }
    return nullptr;
  }

  const llvm::DenseSet<const Variable*>& states_;
  llvm::DenseMap<const Variable*, std::vector<const Op*>> writers_;
};

absl::Status InOp(const Op& op, const absl::Status& status) {
  if (status.ok()) return status;
  return Unsupported(Describe(op), " would not give the true gradient: ", status.message());
}

}  // namespace

absl::Status CheckGradientRegions(const Graph& graph) {
  llvm::DenseSet<const Variable*> states;
  std::vector<const Block*> backward = {&graph.top()};
  for (const Block* block : graph.blocks()) {
    const Op* forward = ForwardOp(*block);
    if (!forward) continue;
    const Op& op = *block->owner();
    const bool loop = HasTrait(op, Trait::kLoop);
    OARLOCK_RETURN_IF_ERROR(InOp(op, loop ? CheckLoop(op, *forward) : CheckBranch(op, *forward)));
    if (loop) {
      for (const Variable* state : Overwritten(*forward)) states.insert(state);
    }
    backward.push_back(block);
  }
  if (states.empty()) return absl::OkStatus();
  for (const Block* block : backward) {
    const StaleReads reads(block->forward() ? *block->forward() : *block, states);
    for (const Op& op : block->ops()) OARLOCK_RETURN_IF_ERROR(InOp(op, reads.Check(op)));
  }
  return absl::OkStatus();
}

bool HasGradientRegions(const Graph& graph) {
  return std::ranges::any_of(graph.blocks(), [](const Block* block) { return ForwardOp(*block); });
}

}  // namespace oarlock
