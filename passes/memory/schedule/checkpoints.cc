// First the early part is cut into segments, keeping only what crosses a cut (Chen et al.,
// "Training Deep Nets with Sublinear Memory Cost", 2016); that gives the least memory. Whatever a
// budget leaves over is then spent on keeping the values that cost most per byte. No op runs more
// than twice.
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

// How many multiply-adds go into an element of the op's result; 0 if it is no product.
int64_t DepthOf(const Op& op) {
  for (const Use& filter : InputsFor(op, SlotRole::kFilter)) {
    const Type type = filter.get() ? filter.get()->type() : Type();
    if (type.size() > 0 && type.rank() > 0) return type.size() / type.dim(0);
  }
  if (!op.schema()->HasTrait(Trait::kMatrixProduct)) return 0;
  const Value* left = op.Input(op.schema()->inputs.front().name.str());
  return left && left->type().rank() > 0 ? std::max<Dim>(left->type().dim(-1), 0) : 0;
}

// In bytes moved. A core does some eight multiply-adds in the time that it moves one.
double CostOf(const Lifetimes& lifetimes, const Op& op) {
  if (op.schema()->view) return 0;
  double cost = 0;
  for (const Use& use : op.operands()) {
    if (use.get()) cost += static_cast<double>(lifetimes.BytesOf(use.get()->type()));
  }
  const double per_byte = 1 + static_cast<double>(DepthOf(op)) / 8 / sizeof(float);
  for (const Value& result : op.results()) {
    cost += per_byte * static_cast<double>(lifetimes.BytesOf(result.type()));
  }
  return cost;
}

}  // namespace

Checkpoints::Checkpoints(const Graph& graph, const Lifetimes& lifetimes)
    : lifetimes_(lifetimes), split_(FirstLateStep(lifetimes)) {
  FindOverwrites(graph);
  FindDroppable();
  least_ = Schedule(std::vector<bool>(lifetimes.nodes()));
  // A target that is too low cuts so often that the cuts themselves take more.
  int worse = 0;
  for (int64_t target = least_.peak; target > 0 && worse < 12; target = target * 9 / 10) {
    Recomputation tried = Schedule(Segment(target));
    worse = tried.peak < least_.peak ? 0 : worse + 1;
    if (worse == 0) least_ = std::move(tried);
  }
  least_ = Within(0);  // To keep a value can also lower the peak.
}

bool Checkpoints::NeedsSnapshot(const Value& value) const {
  return overwriter_[value.id()] >= 0 && overwriter_[value.id()] < split_;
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
      overwriter_[old->id()] = step;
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
      gained -= 2 * lifetimes_.BytesOf(operand->type());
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
      const int root = lifetimes_.node(static_cast<int>(result.id())).root;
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
    sequence.insert(sequence.end(), repeats.begin(), repeats.end());
    sequence.push_back(step);
  }
  const int64_t peak = lifetimes_.Measure(sequence, dropped).peak;
  return {std::move(dropped), std::move(sequence), peak};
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

// The saved roots that least() drops. Each is charged with the temporaries that lead to it.
std::vector<int> Checkpoints::DearestFirst() const {
  std::vector<double> cost(lifetimes_.steps());
  std::vector<std::pair<double, int>> ranked;
  for (int step = 0; step < split_; ++step) {
    if (!CanRepeat(step)) continue;
    cost[step] = CostOf(lifetimes_, lifetimes_.op(step));
    for (const Lifetimes::Read read : lifetimes_.reads(step)) {
      const int root = lifetimes_.node(read.node).root;
      if (least_.dropped[root] && !saved_[root]) {
        cost[step] += std::exchange(cost[lifetimes_.node(read.node).step], 0);
      }
    }
    for (const int root : lifetimes_.allocations(step)) {
      if (!least_.dropped[root] || !saved_[root]) continue;
      ranked.emplace_back(cost[step] / static_cast<double>(lifetimes_.node(root).bytes), root);
    }
  }
  std::ranges::sort(ranked, std::greater());
  std::vector<int> roots(ranked.size());
  std::ranges::transform(ranked, roots.begin(), &std::pair<double, int>::second);
  return roots;
}

Recomputation Checkpoints::Within(int64_t peak) const {
  const std::vector<int> roots = DearestFirst();
  Recomputation best = least_;
  // Each trial measures the whole program, so a large one gets few, and they take many roots each.
  int trials = 48 + 2'000'000 / lifetimes_.steps();
  for (size_t next = 0, batch = roots.size(); next < roots.size() && trials-- > 0;) {
    batch = std::min(batch, roots.size() - next);
    std::vector<bool> dropped = best.dropped;
    for (const int root : std::span(roots).subspan(next, batch)) dropped[root] = false;
    Recomputation tried = Schedule(std::move(dropped));
    if (tried.peak <= std::max(peak, best.peak)) {
      best = std::move(tried);
      next += std::exchange(batch, 2 * batch);
    } else if (batch > 1) {
      batch /= 2;
    } else {
      ++next;
    }
  }
  return best;
}

}  // namespace oarlock::schedule
