// The loop's body is the early part, and the gradient's region the late one. Only values that are
// saved already may be kept, since Paddle decides by their names what a scope holds.
#include "passes/memory/schedule/saved_values.h"

#include <algorithm>

#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "passes/memory/schedule/cut.h"
#include "passes/memory/schedule/lifetimes.h"
#include "passes/memory/schedule/repeat.h"

namespace oarlock::schedule {
namespace {

bool CanRepeat(const Op& op) {
  const auto is_plain = [](const Use& use) {
    return !use.get() || (use.get()->type().dense() && !use.BindsName());
  };
  const auto is_temporary = [&](const Value& result) {
    return !result.home() ||
           (op.Writes(result) && result.type().dense() && !result.home()->persistable());
  };
  return op.IsPure() && !op.Is(kUndef) && !op.Is(kYield) && ControlRegions(op).empty() &&
         std::ranges::all_of(op.operands(), is_plain) &&
         std::ranges::all_of(op.results(), is_temporary);
}

class LoopGradient {
 public:
  explicit LoopGradient(Block& late)
      : late_(late), early_(*late.forward()), lifetimes_(early_), at_hand_(lifetimes_.nodes()) {
    problem_.items.resize(lifetimes_.nodes());
    for (int step = 0; step < lifetimes_.steps(); ++step) {
      const Op& op = lifetimes_.op(step);
      CutProblem::Step& added = problem_.steps.emplace_back(CostOf(op));
      if (!CanRepeat(op)) continue;
      for (const Value& result : op.results())
        problem_.items[lifetimes_.NodeOf(result)].step = step;
      for (const Use& use : op.operands()) {
        if (use.get()) added.reads.push_back(lifetimes_.NodeOf(*use.get()));
      }
    }
    llvm::DenseMap<const Value*, Value*> captured;  // By the outer value.
    for (Value* argument : late.arguments()) {
      if (argument->kind() == ValueKind::kCaptured)
        captured[OperandOf(*argument)->get()] = argument;
      if (argument->kind() != ValueKind::kSaved) continue;
      const int node = lifetimes_.NodeOf(Original(*argument));
      CutProblem::Item& item = problem_.items[node];
      item.bytes = static_cast<double>(BytesOf(argument->type()));
      item.needed = true;
      if (std::ranges::any_of(argument->uses(), &Use::BindsName)) item.step = -1;
      at_hand_[node] = argument;
    }
    for (const Value* argument : early_.arguments()) {
      const int node = lifetimes_.NodeOf(*argument);
      if (argument->kind() != ValueKind::kCaptured || at_hand_[node]) continue;
      at_hand_[node] = captured.lookup(OperandOf(*argument)->get());
      if (at_hand_[node]) problem_.items[node].bytes = 0;
    }
  }

  void Recompute(Rewriter& rewriter, double share) {
    const auto bytes_of = [&](const std::vector<bool>& kept) {
      double bytes = 0;
      for (const auto& [node, item] : llvm::enumerate(problem_.items))
        bytes += kept[node] ? item.bytes.value_or(0) : 0;
      return bytes;
    };
    std::vector<bool> kept(problem_.items.size(), true);
    const double target = share * bytes_of(kept);
    for (double price = kLeastPrice; price <= kGreatestPrice && bytes_of(kept) > target; price *= 2)
      kept = CheapestToKeep(problem_, price);

    llvm::DenseMap<const Value*, Value*> dropped;  // The original of each argument.
    for (Value* argument : late_.arguments()) {
      if (argument->kind() != ValueKind::kSaved) continue;
      const int node = lifetimes_.NodeOf(Original(*argument));
      if (kept[node]) continue;
      dropped[argument] = &Original(*argument);
      at_hand_[node] = nullptr;
    }
    if (dropped.empty()) return;
    rewriter.Apply("recompute-in-loop", *late_.owner(), [&] {
      for (Op& op : late_.ops()) {
        for (Use& use : op.operands()) {
          if (const Value* original = dropped.lookup(use.get()))
            rewriter.SetOperand(use, Repeat(*original, op, rewriter));
        }
      }
      rewriter.Edit().RemoveArgumentsIf(
          late_, [&](const Value& argument) { return dropped.contains(&argument); });
      std::vector<Value*> saved;
      for (const Use& use : early_.yield().Inputs(kSavedSlot)) {
        if (kept[lifetimes_.NodeOf(*use.get())]) saved.push_back(use.get());
      }
      rewriter.Rebuild(early_.yield(), OpSpec(early_.yield()).In(kSavedSlot, saved));
      return true;
    });
  }

 private:
  Value& Original(const Value& saved) const {
    return *FindYielded(early_, kSavedSlot, saved.name())->get();
  }

  // Computes the value, and what it lacks for that, before an op of the late part.
  Value* Repeat(const Value& value, Op& before, Rewriter& rewriter) {
    std::vector<int> steps;
    llvm::DenseSet<int> seen;
    const auto require = [&](int node) {
      const int step = problem_.items[node].step;
      if (!at_hand_[node] && seen.insert(step).second) steps.push_back(step);
    };
    require(lifetimes_.NodeOf(value));
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is read.
    for (size_t next = 0; next < steps.size(); ++next)
      std::ranges::for_each(problem_.steps[steps[next]].reads, require);
    std::ranges::sort(steps);
    for (const int step : steps) {
      const Op& op = lifetimes_.op(step);
      OpSpec spec = SpecOfRepeat(late_, op);
      for (OpSpec::Input& slot : spec.inputs) {
        for (Value*& operand : slot.values)
          operand = operand ? at_hand_[lifetimes_.NodeOf(*operand)] : nullptr;
      }
      size_t index = 0;
      for (OpSpec::Output& slot : spec.outputs) {
        for (OpSpec::Result& result : slot.results) {
          const Value& original = op.results()[index++];
          if (result.home) result.home = &HomeOfRepeat(rewriter, late_, original);
          result.type = WithoutSymbols(result.type);
        }
      }
      for (const auto& [original, repeat] :
           llvm::zip(op.results(), rewriter.Create(before, std::move(spec)).results())) {
        Value*& known = at_hand_[lifetimes_.NodeOf(original)];
        if (!known) known = &repeat;
      }
    }
    return at_hand_[lifetimes_.NodeOf(value)];
  }

  Block& late_;
  const Block& early_;
  const Lifetimes lifetimes_;
  CutProblem problem_;
  std::vector<Value*> at_hand_;  // By node: the value of the late part that equals it.
};

}  // namespace

void RecomputeInLoops(Rewriter& rewriter, double share) {
  const std::span<Block* const> all = rewriter.graph().blocks();
  llvm::DenseMap<const Block*, int> gradients;
  for (const Block* block : all) ++gradients[block->forward()];
  // A repeated fusion adds a block.
  for (Block* block : std::vector(all.begin(), all.end())) {
    const Block* forward = block->forward();
    if (forward && gradients[forward] == 1 && IsEditable(*block) && IsEditable(*forward) &&
        forward->owner() && HasTrait(*forward->owner(), Trait::kLoop))
      LoopGradient(*block).Recompute(rewriter, share);
  }
}

}  // namespace oarlock::schedule
