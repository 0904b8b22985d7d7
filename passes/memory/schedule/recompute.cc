// Puts a choice of checkpoints into the graph.
#include <algorithm>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/memory/schedule/checkpoints.h"
#include "passes/memory/schedule/repeat.h"
#include "passes/memory/schedule/saved_values.h"
#include "passes/memory/schedule/schedule.h"
#include "support/text.h"

namespace oarlock {
namespace {

using schedule::Checkpoints;
using schedule::Lifetimes;
using schedule::Recomputation;

constexpr int kAttempts = 8;

// The rewriter's graph is the lifetimes's, or a copy of it.
class Repeater {
 public:
  Repeater(Rewriter& rewriter, const Lifetimes& lifetimes, const Checkpoints& checkpoints,
           const Recomputation& choice)
      : rewriter_(rewriter), lifetimes_(lifetimes), checkpoints_(checkpoints), choice_(choice) {
    for (Op& op : rewriter.graph().top().ops()) ops_.push_back(&op);
  }

  void Run() {
    if (choice_.sequence.size() == ops_.size()) return;
    rewriter_.Apply("recompute", *ops_.front(), [&] {
      int next = 0;
      for (const int step : choice_.sequence) {
        if (step < next) {
          Repeat(step, *ops_[next]);
        } else {
          ReadRepeats(*ops_[next++]);
        }
      }
      return true;
    });
  }

 private:
  void ReadRepeats(const Op& op) {
    for (Use& use : op.operands()) {
      Value* repeat = use.get() ? repeats_.lookup(use.get()) : nullptr;
      if (repeat && use.ReadsData()) rewriter_.SetOperand(use, repeat);
    }
  }

  Variable& TemporaryLike(const Value& value) {
    return schedule::HomeOfRepeat(rewriter_, rewriter_.graph().top(), value);
  }

  // A repeat updates no state. Where the op does, as batch_norm does its running mean, the repeat
  // works on a copy that is taken before the op.
  void Repeat(int step, Op& before) {
    Op& op = *ops_[step];
    const Op& model = lifetimes_.op(step);
    OpSpec spec = schedule::SpecOfRepeat(op.block(), op);
    llvm::SmallDenseMap<const Variable*, Variable*> snapshots;
    size_t index = 0;
    for (OpSpec::Input& slot : spec.inputs) {
      for (Value*& value : slot.values) {
        const Value* modelled = model.operands()[index++].get();
        if (!modelled || !checkpoints_.NeedsSnapshot(*modelled)) continue;
        Variable* home = snapshots[value->home()] = &TemporaryLike(*value);
        const OpSpec copy = OpSpec("assign").In("X", value).Out("Out", home, value->type());
        value = rewriter_.Create(op, copy).Output("Out");
      }
    }

    llvm::SmallDenseMap<const Variable*, const Value*> dropped;  // By the repeat's home.
    index = 0;
    for (OpSpec::Output& slot : spec.outputs) {
      for (OpSpec::Result& result : slot.results) {
        const Value& original = op.results()[index];
        const int node = lifetimes_.NodeOf(model.results()[index++]);
        if (Variable* snapshot = snapshots.lookup(result.home)) {
          result.home = snapshot;
        } else if (op.Writes(original)) {
          result.home = &TemporaryLike(original);
          if (choice_.dropped[lifetimes_.node(node).root]) dropped[result.home] = &original;
        }
      }
    }

    Op& repeat = rewriter_.Create(before, std::move(spec));
    ReadRepeats(repeat);
    for (Value& result : repeat.results()) {
      if (const Value* original = dropped.lookup(result.home())) repeats_[original] = &result;
    }
  }

  Rewriter& rewriter_;
  const Lifetimes& lifetimes_;
  const Checkpoints& checkpoints_;
  const Recomputation& choice_;
  std::vector<Op*> ops_;  // By step.
  llvm::DenseMap<const Value*, Value*> repeats_;
};

}  // namespace

absl::Status RecomputeToFit(Rewriter& rewriter, int64_t budget, const ArenaMeasure& measure) {
  const Graph& graph = rewriter.graph();
  OARLOCK_ASSIGN_OR_RETURN(const int64_t present, measure(Clone(graph)));
  if (present <= budget) return absl::OkStatus();

  const Lifetimes lifetimes(graph.top());
  const Checkpoints checkpoints(graph, lifetimes);
  const auto arena_with = [&](const Recomputation& choice) {
    std::unique_ptr<Graph> copy = Clone(graph);
    Record record(*copy);
    Rewriter trial(*copy, record, {.goal = rewriter.goal()});
    Repeater(trial, lifetimes, checkpoints, choice).Run();
    trial.Finish();
    return measure(std::move(copy));
  };

  // The model leaves out workspace and holes, so the target is lowered by what the plan is over.
  int64_t least = present;
  int64_t target = budget;
  for (int attempt = 1; attempt <= kAttempts; ++attempt) {
    const Recomputation choice = checkpoints.Within(attempt == kAttempts ? 0 : target);
    OARLOCK_ASSIGN_OR_RETURN(const int64_t arena, arena_with(choice));
    if (arena <= budget) {
      Repeater(rewriter, lifetimes, checkpoints, choice).Run();
      return absl::OkStatus();
    }
    least = std::min(least, arena);
    if (choice.peak > target) break;
    target = std::min(target, choice.peak) - (arena - budget) * attempt;
  }
  return Invalid("the arena cannot fit in ", FormatBytes(budget),
                 "; the least possible with recomputation is ", least, " bytes (",
                 FormatBytes(least), "), down from ", FormatBytes(present));
}

void RecomputeToShare(Rewriter& rewriter, double share) {
  schedule::RecomputeInLoops(rewriter, share);
  const Lifetimes lifetimes(rewriter.graph().top());
  const Checkpoints checkpoints(rewriter.graph(), lifetimes);
  const auto target = static_cast<int64_t>(share * static_cast<double>(lifetimes.Present().peak));
  Repeater(rewriter, lifetimes, checkpoints, checkpoints.Within(target)).Run();
}

void RecomputeCheaply(Rewriter& rewriter) {
  constexpr int64_t kLargePeak = int64_t{256} << 20;
  constexpr double kCost = 0.1;  // A step is some three forward parts.
  const Lifetimes lifetimes(rewriter.graph().top());
  const int64_t present = lifetimes.Present().peak;
  if (present < kLargePeak) return;
  const Checkpoints checkpoints(rewriter.graph(), lifetimes);
  const Recomputation choice = checkpoints.Costing(kCost);
  if (choice.peak < present / 10 * 9) Repeater(rewriter, lifetimes, checkpoints, choice).Run();
}

}  // namespace oarlock
