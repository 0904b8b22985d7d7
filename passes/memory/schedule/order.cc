// Goes through the ops in their present order, with two departures. An op that frees as much as it
// allocates runs as soon as it can, as an update does once its gradient is there. An op that is
// deferred runs only when another needs it, as a constant should. Which ops to defer is a guess,
// so a few guesses are measured.
#include "passes/memory/schedule/order.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/regions.h"
#include "ir/schema.h"
#include "passes/memory/schedule/lifetimes.h"

namespace oarlock::schedule {
namespace {

// For each index, the indices whose lists hold it.
Lists<int> Invert(const Lists<int>& lists, int count) {
  std::vector<int> ends(count + 1);
  for (int from = 0; from < count; ++from) {
    for (const int to : lists[from]) ++ends[to + 1];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<int> items(ends.back());
  for (int from = 0; from < count; ++from) {
    for (const int to : lists[from]) items[ends[to]++] = from;
  }
  Lists<int> inverse;
  for (int to = 0, next = 0; to < count; ++to) {
    while (next < ends[to]) inverse.Add(items[next++]);
    inverse.EndList();
  }
  return inverse;
}

// Whether an op may touch more than it names, so that nothing may pass it.
bool IsBarrier(const Op& op) {
  const Effect effect = op.effect();
  return effect != Effect::kNone && effect != Effect::kRandom && effect != Effect::kIo;
}

// The steps that must come before each. Those with effects need no edges among themselves, since
// they are neither hastened nor deferred.
Lists<int> Predecessors(const Block& block, const Lifetimes& lifetimes) {
  llvm::DenseMap<const Variable*, const Value*> latest;
  for (const Value* argument : block.arguments()) latest[argument->home()] = argument;
  Lists<int> predecessors;
  int barrier = -1;
  for (int step = 0; step < lifetimes.steps(); ++step) {
    const Op& op = lifetimes.op(step);
    const auto after = [&](const Op* other) {
      if (other && lifetimes.StepOf(*other) < step) predecessors.Add(lifetimes.StepOf(*other));
    };
    for (const Use& use : op.operands()) after(use.get() ? use.get()->op() : nullptr);
    // A write stays behind the readers of what its variable held, or that would have to be copied.
    for (const Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      const Value* old = std::exchange(latest[result.home()], &result);
      if (!old) continue;
      after(old->op());
      for (const Use& use : old->uses()) after(&use.user());
    }
    if (barrier >= 0) predecessors.Add(barrier);
    if (IsBarrier(op) || op.Is(kYield)) {
      for (++barrier; barrier < step; ++barrier) predecessors.Add(barrier);
    }
    predecessors.EndList();
  }
  return predecessors;
}

// From the narrowest choice of ops to defer to the widest.
enum class Deferred : uint8_t {
  kConstants,  // Those that depend on state alone.
  kGrowing,    // Also those that allocate more than they read.
  kAll,
  kNever,
};

// What every attempt needs to know of the steps.
struct Constraints {
  Constraints(const Block& block, const Lifetimes& lifetimes)
      : lifetimes(lifetimes),
        before(Predecessors(block, lifetimes)),
        after(Invert(before, lifetimes.steps())),
        allocated(lifetimes.steps()) {
    std::vector<int> last_reader(lifetimes.nodes(), -1);
    for (int step = 0; step < lifetimes.steps(); ++step) {
      int64_t read_bytes = 0;
      for (const Lifetimes::Read read : lifetimes.reads(step)) {
        const int root = lifetimes.node(read.node).root;
        if (lifetimes.node(root).bytes == 0 || std::exchange(last_reader[root], step) == step)
          continue;
        roots_read.Add(root);
        read_bytes += lifetimes.node(root).bytes;
      }
      roots_read.EndList();
      for (const int root : lifetimes.allocations(step))
        allocated[step] += lifetimes.node(root).bytes;
      deferred_from.push_back(Classify(step, allocated[step] > read_bytes));
    }
  }

  bool IsConstant(int step) const { return deferred_from[step] == Deferred::kConstants; }

  Deferred Classify(int step, bool grows) const {
    const Op& op = lifetimes.op(step);
    if (!op.IsPure() || !ControlRegions(op).empty()) return Deferred::kNever;
    const auto is_input = [](const Use& use) {
      return use.get() && !use.get()->op() && use.get()->kind() != ValueKind::kState &&
             use.get()->kind() != ValueKind::kCaptured;
    };
    if (std::ranges::all_of(before[step], [&](int other) { return IsConstant(other); }) &&
        std::ranges::none_of(op.operands(), is_input)) {
      return Deferred::kConstants;
    }
    return grows ? Deferred::kGrowing : Deferred::kAll;
  }

  const Lifetimes& lifetimes;
  Lists<int> before, after;
  Lists<int> roots_read;  // Each once.
  std::vector<int64_t> allocated;
  std::vector<Deferred> deferred_from;
};

class Attempt {
 public:
  // An op counts as freeing what it allocates if it comes within `slack` bytes of that.
  Attempt(const Constraints& constraints, int64_t slack)
      : constraints_(constraints),
        lifetimes_(constraints.lifetimes),
        slack_(slack),
        done_(lifetimes_.steps()),
        awaited_(lifetimes_.steps()),
        freed_(lifetimes_.steps()),
        readers_(lifetimes_.nodes()) {
    for (int step = 0; step < lifetimes_.steps(); ++step) {
      for (const int other : constraints.before[step]) {
        awaited_[step] += constraints.IsConstant(other) ? 0 : 1;
      }
      for (const int root : constraints.roots_read[step]) readers_[root].Toggle(step, 1);
    }
    for (int root = 0; root < lifetimes_.nodes(); ++root) {
      if (readers_[root].count == 1) freed_[readers_[root].steps] += lifetimes_.node(root).bytes;
    }
  }

  std::vector<int> Run(Deferred deferred) && {
    const int yield = lifetimes_.steps() - 1;
    for (int step = 0; step <= yield; ++step) {
      const std::span<const int> after = constraints_.after[step];
      const bool needed_later = !after.empty() && after.front() != yield;
      if (constraints_.deferred_from[step] > deferred || !needed_later) Demand(step);
    }
    return std::move(order_);
  }

 private:
  // The steps that have yet to read a root. Their exclusive or is the last of them, when one is
  // left.
  struct Readers {
    void Toggle(int step, int change) {
      steps ^= step;
      count += change;
    }
    int count = 0;
    int steps = 0;
  };

  void Demand(int step) {
    stack_.emplace_back(step, 0);
    while (!stack_.empty()) {
      const auto [top, next] = stack_.back();
      const std::span<const int> before = constraints_.before[top];
      if (done_[top] || next == before.size()) {
        stack_.pop_back();
        if (!done_[top]) Emit(top);
      } else {
        ++stack_.back().second;
        if (!done_[before[next]]) stack_.emplace_back(before[next], 0);
      }
    }
  }

  void Emit(int step) {
    done_[step] = true;
    order_.push_back(step);
    const size_t first_hastened = stack_.size();
    for (const int root : constraints_.roots_read[step]) {
      Readers& readers = readers_[root];
      readers.Toggle(step, -1);
      if (readers.count != 1) continue;
      freed_[readers.steps] += lifetimes_.node(root).bytes;
      HastenIfFree(readers.steps);
    }
    if (!constraints_.IsConstant(step)) {
      for (const int other : constraints_.after[step]) {
        --awaited_[other];
        HastenIfFree(other);
      }
    }
    std::sort(stack_.begin() + static_cast<ptrdiff_t>(first_hastened), stack_.end(),
              std::greater());
  }

  void HastenIfFree(int step) {
    if (awaited_[step] == 0 && constraints_.deferred_from[step] != Deferred::kNever &&
        !constraints_.IsConstant(step) && constraints_.allocated[step] <= freed_[step] + slack_) {
      stack_.emplace_back(step, 0);
    }
  }

  const Constraints& constraints_;
  const Lifetimes& lifetimes_;
  const int64_t slack_;
  std::vector<bool> done_;
  std::vector<int> awaited_;    // By step: the predecessors, constants aside, that have not run.
  std::vector<int64_t> freed_;  // By step: the bytes that it alone has yet to read.
  std::vector<Readers> readers_;
  std::vector<std::pair<int, size_t>> stack_;  // A step, and how many predecessors it has seen to.
  std::vector<int> order_;
};

bool HasUnknownDimension(const Lifetimes& lifetimes) {
  for (int step = 0; step < lifetimes.steps(); ++step) {
    for (const Value& result : lifetimes.op(step).results()) {
      if (result.type().ranked() && !result.type().IsStatic()) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<int> FindLeanerOrder(const Block& block) {
  const Lifetimes lifetimes(block);
  const Constraints constraints(block, lifetimes);

  // Where sizes are open, the order must also hold up if they are small and if they are large.
  std::vector<Lifetimes> extremes;
  if (HasUnknownDimension(lifetimes)) extremes = {Lifetimes(block, 1), Lifetimes(block, 1024)};
  const auto holds_up = [&](const std::vector<int>& order) {
    return std::ranges::all_of(extremes, [&](const Lifetimes& other) {
      return other.Measure(order).peak <= other.Present().peak;
    });
  };

  // The slack lets through the scalars between a gradient and its update, such as its norm.
  constexpr int64_t kScalars = 4 * kAlignment;
  constexpr std::pair<Deferred, int64_t> kGuesses[] = {{Deferred::kConstants, 0},
                                                       {Deferred::kConstants, kScalars},
                                                       {Deferred::kGrowing, kScalars},
                                                       {Deferred::kAll, 0}};
  std::vector<int> best;
  Usage least = lifetimes.Present();
  for (const auto& [deferred, slack] : kGuesses) {
    std::vector<int> order = Attempt(constraints, slack).Run(deferred);
    if (std::ranges::is_sorted(order)) continue;
    const Usage usage = lifetimes.Measure(order);
    // At an equal peak, only the mildest change is worth making.
    const bool better =
        usage.peak < least.peak || (usage.peak == least.peak && best.empty() && !block.owner() &&
                                    usage.area < least.area && deferred == Deferred::kConstants);
    if (!better || !holds_up(order)) continue;
    best = std::move(order);
    least = usage;
  }
  return best;
}

}  // namespace oarlock::schedule
