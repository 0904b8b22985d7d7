// A minimum cut gives the cheapest repeats for the bytes that are kept (cut.h). It does not see
// what the repeats hold themselves, which counts once they are long. So it is also tried within
// segments, of which only what crosses their ends is kept (Chen et al., "Training Deep Nets with
// Sublinear Memory Cost", 2016). No op runs more than twice.
#include "passes/memory/schedule/checkpoints.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock::schedule {
namespace {

int FirstLateStep(const Lifetimes& lifetimes) {
  for (int step = 0; step < lifetimes.steps(); ++step) {
    if (RoleBits(lifetimes.op(step)) & kBackwardRole) return step;
  }
  return std::min(lifetimes.Present().peak_time + 1, lifetimes.steps() - 1);
}

}  // namespace

Checkpoints::Checkpoints(const Graph& graph, const Lifetimes& lifetimes)
    : lifetimes_(lifetimes), split_(FirstLateStep(lifetimes)) {
  FindOverwrites(graph);
  FindDroppable();
  for (int step = 0; step < split_; ++step)
    whole_cost_ += costs_.emplace_back(CostOf(lifetimes.op(step)));
  segmented_ = Schedule(std::vector<bool>(lifetimes.nodes()));
  // A target that is too low cuts so often that the cuts themselves take more.
  int worse = 0;
  for (int64_t target = segmented_.peak; target > 0 && worse < 12; target = target * 9 / 10) {
    Recomputation tried = Schedule(Segment(target));
    worse = tried.peak < segmented_.peak ? 0 : worse + 1;
    if (worse == 0) segmented_ = std::move(tried);
  }
}

bool Checkpoints::NeedsSnapshot(const Value& value) const {
  const int overwriter = overwriter_[lifetimes_.NodeOf(value)];
  return overwriter >= 0 && overwriter < split_;
}

void Checkpoints::FindOverwrites(const Graph& graph) {
  overwriter_.assign(lifetimes_.nodes(), -1);
  std::vector<const Value*> latest(graph.variable_id_bound());
  for (const Value* argument : graph.top().arguments()) latest[argument->home()->id()] = argument;
  for (int step = 0; step < lifetimes_.steps(); ++step) {
    for (const Value& result : lifetimes_.op(step).results()) {
      if (!lifetimes_.op(step).Writes(result) || !result.home()->persistable()) continue;
      const Value* old = std::exchange(latest[result.home()->id()], &result);
      if (!old) continue;
      overwriter_[lifetimes_.NodeOf(*old)] = step;
      for (const Use& use : old->uses()) {
        if (lifetimes_.StepOf(use.user()) < split_)
          must_precede_.Add(lifetimes_.StepOf(use.user()));
      }
    }
    must_precede_.EndList();
  }
}

bool Checkpoints::CanRepeat(int step) const {
  const Op& op = lifetimes_.op(step);
  if (step >= split_ || !op.IsPure() || !ControlRegions(op).empty()) return false;
  int64_t gained = 0;
  for (const int root : lifetimes_.allocations(step)) gained += lifetimes_.node(root).bytes;
  for (const Use& use : op.operands()) {
    const Value* operand = use.get();
    if (!operand) continue;
    if (!operand->type().dense()) return false;
    if (NeedsSnapshot(*operand)) {
      gained -= 2 * BytesOf(operand->type());
    } else if (use.BindsName()) {
      return false;
    }
  }
  return gained >= 0;
}

void Checkpoints::FindDroppable() {
  last_early_read_.assign(lifetimes_.nodes(), -1);
  saved_.assign(lifetimes_.nodes(), false);
  droppable_.assign(lifetimes_.nodes(), false);
  for (int step = 0; step < lifetimes_.steps(); ++step) {
    const Op& op = lifetimes_.op(step);
    const bool repeatable = CanRepeat(step);
    int64_t largest = 0;
    for (const int root : lifetimes_.allocations(step)) {
      largest = std::max(largest, lifetimes_.node(root).bytes);
    }
    for (const Lifetimes::Read read : lifetimes_.reads(step)) {
      largest = std::max(largest, lifetimes_.node(lifetimes_.node(read.node).root).bytes);
    }
    // A small result, such as a mean, is not worth bringing back the large values behind it.
    for (const int root : lifetimes_.allocations(step)) {
      droppable_[root] = repeatable && lifetimes_.node(root).bytes * 16 >= largest;
    }
    for (const Value& result : op.results()) {
      const int root = lifetimes_.node(lifetimes_.NodeOf(result)).root;
      const auto binds_late = [&](const Use& use) {
        return lifetimes_.StepOf(use.user()) >= split_ && use.BindsName();
      };
      if (step < split_ && (!repeatable || !result.type().dense() ||
                            std::ranges::any_of(result.uses(), binds_late))) {
        droppable_[root] = false;
      }
    }
    for (const Lifetimes::Read read : lifetimes_.reads(step)) {
      const int root = lifetimes_.node(read.node).root;
      if (step < split_) {
        last_early_read_[root] = step;
      } else {
        saved_[root] = true;
      }
    }
  }
}

bool Checkpoints::IsLost(int node, const std::vector<bool>& dropped) const {
  return lifetimes_.node(node).step < split_ && dropped[lifetimes_.node(node).root];
}

// A step is repeated just before it is needed, or before the state that it reads is updated.
Recomputation Checkpoints::Schedule(std::vector<bool> dropped) const {
  std::vector<bool> owed(lifetimes_.steps());
  for (int step = lifetimes_.steps() - 1; step >= 0; --step) {
    if (step < split_ && !owed[step]) continue;
    for (const Lifetimes::Read read : lifetimes_.reads(step)) {
      if (IsLost(read.node, dropped)) owed[lifetimes_.node(read.node).step] = true;
    }
  }

  std::vector<int> sequence(split_);
  std::iota(sequence.begin(), sequence.end(), 0);
  std::vector<int> repeats;
  double cost = 0;
  const auto claim = [&](int step) {
    if (owed[step]) repeats.push_back(step);
    owed[step] = false;
  };
  const auto claim_operands = [&](int step) {
    for (const Lifetimes::Read read : lifetimes_.reads(step)) {
      if (IsLost(read.node, dropped)) claim(lifetimes_.node(read.node).step);
    }
  };
  for (int step = split_; step < lifetimes_.steps(); ++step) {
    repeats.clear();
    claim_operands(step);
    for (const int reader : must_precede_[step]) claim(reader);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is read.
    for (size_t next = 0; next < repeats.size(); ++next) claim_operands(repeats[next]);
    std::ranges::sort(repeats);
    for (const int repeat : repeats) cost += costs_[repeat];
    sequence.insert(sequence.end(), repeats.begin(), repeats.end());
    sequence.push_back(step);
  }
  const int64_t peak = lifetimes_.Measure(sequence, dropped).peak;
  return {std::move(dropped), std::move(sequence), peak, cost / whole_cost_};
}

// A segment ends when its saved values, on top of all that is kept before it, pass the target. The
// cut is then made where least crosses it, in the segment's second half.
std::vector<bool> Checkpoints::Segment(int64_t target) const {
  std::vector<int64_t> crossing(split_ + 1);  // By step: the bytes that a cut before it would keep.
  std::vector<int64_t> saved(split_ + 1);     // By step: the bytes of saved values before it,
  std::vector<int64_t> fixed(split_ + 1);     // and of those that cannot be dropped.
  for (int step = 0; step < split_; ++step) {
    for (const int root : lifetimes_.allocations(step)) {
      const int64_t bytes = lifetimes_.node(root).bytes;
      if (saved_[root]) (droppable_[root] ? saved : fixed)[step + 1] += bytes;
      if (!droppable_[root] || last_early_read_[root] < 0) continue;
      crossing[step + 1] += bytes;
      crossing[last_early_read_[root] + 1] -= bytes;
    }
  }
  for (std::vector<int64_t>* sums : {&crossing, &saved, &fixed}) {
    std::partial_sum(sums->begin(), sums->end(), sums->begin());
  }

  std::vector<bool> dropped = droppable_;
  int64_t kept = 0;
  for (int begin = 0, end = 1; end < split_; ++end) {
    const int64_t bytes = saved[end] - saved[begin];
    if (bytes <= std::max(target - kept - fixed[end], target / 8)) continue;
    int cut = end;
    for (int at = end - 1; saved[at] - saved[begin] > bytes / 2; --at) {
      if (crossing[at] < crossing[cut]) cut = at;
    }
    for (; begin < cut; ++begin) {
      for (const int root : lifetimes_.allocations(begin)) {
        if (!dropped[root] || last_early_read_[root] < cut) continue;
        dropped[root] = false;
        kept += lifetimes_.node(root).bytes;
      }
    }
  }
  return dropped;
}

CutProblem Checkpoints::ProblemOf(const std::vector<bool>& droppable) const {
  CutProblem problem{std::vector<CutProblem::Item>(lifetimes_.nodes(), {0.0})};
  for (int step = 0; step < split_; ++step) {
    // An early value is held longer. This also keeps equal layers from all changing at one price.
    const double held = 1.25 - 0.25 * step / split_;
    for (const int root : lifetimes_.allocations(step)) {
      problem.items[root] = {held * static_cast<double>(lifetimes_.node(root).bytes),
                             droppable[root] ? step : -1, saved_[root]};
    }
    CutProblem::Step& added = problem.steps.emplace_back(costs_[step]);
    for (const Lifetimes::Read read : lifetimes_.reads(step))
      added.reads.push_back(lifetimes_.node(read.node).root);
  }
  return problem;
}

void Checkpoints::Search(llvm::function_ref<bool(const Recomputation&)> enough,
                         llvm::function_ref<void(const Recomputation&)> show) const {
  constexpr int kHalvings = 8;
  for (const std::vector<bool>* droppable : {&droppable_, &segmented_.dropped}) {
    const CutProblem problem = ProblemOf(*droppable);
    const auto suffices = [&](double price) {
      std::vector<bool> dropped = CheapestToKeep(problem, price);
      for (size_t root = 0; root < dropped.size(); ++root)
        dropped[root] = !dropped[root] && (*droppable)[root];
      const Recomputation tried = Schedule(std::move(dropped));
      show(tried);
      return enough(tried);
    };
    double high = kLeastPrice;
    while (high <= kGreatestPrice && !suffices(high)) high *= 2;
    double low = high / 2;
    for (int i = 0; i < kHalvings && high <= kGreatestPrice; ++i) {
      const double middle = (low + high) / 2;
      (suffices(middle) ? high : low) = middle;
    }
  }
}

Recomputation Checkpoints::Within(int64_t peak) const {
  Recomputation best = segmented_;
  const auto rank = [&](const Recomputation& choice) {
    return std::pair(std::max(choice.peak, peak), choice.cost);
  };
  Search([&](const Recomputation& tried) { return tried.peak <= peak; },
         [&](const Recomputation& tried) {
           if (rank(tried) < rank(best)) best = tried;
         });
  return best;
}

Recomputation Checkpoints::Costing(double cost) const {
  Recomputation best = Schedule(std::vector<bool>(lifetimes_.nodes()));
  const auto too_dear = [&](const Recomputation& tried) { return tried.cost > cost; };
  Search(too_dear, [&](const Recomputation& tried) {
    if (!too_dear(tried) && std::pair(tried.peak, tried.cost) < std::pair(best.peak, best.cost))
      best = tried;
  });
  return best;
}

}  // namespace oarlock::schedule
