#include "passes/memory/placement/placement.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "passes/memory/placement/capacity.h"
#include "passes/memory/placement/heuristics.h"
#include "passes/memory/placement/problem.h"
#include "passes/memory/placement/search.h"

namespace oarlock {
namespace placement {
namespace {

// A step takes about a nanosecond.
constexpr int64_t kHeuristicSteps = 10'000'000;
constexpr int64_t kHeuristicStepsPerBuffer = 150;
// Closing a gap of less than 1% is not worth a wait that anyone notices.
constexpr int64_t kNarrowGapSteps = 2'000'000;
constexpr int64_t kWideGapSteps = 100'000'000;

double Longest(const Buffer& b) { return b.length() - 1 / static_cast<double>(b.size + 1); }
double Largest(const Buffer& b) { return static_cast<double>(b.size) - 1.0 / (b.length() + 1); }

// The buffers, greatest key first.
std::vector<int> OrderBy(const Problem& problem, double (*key)(const Buffer&)) {
  std::vector<std::pair<double, int>> keyed;
  keyed.reserve(problem.buffers.size());
  for (const Buffer& buffer : problem.buffers) keyed.emplace_back(-key(buffer), keyed.size());
  std::ranges::stable_sort(keyed, {}, &std::pair<double, int>::first);
  std::vector<int> order(keyed.size());
  std::ranges::transform(keyed, order.begin(), &std::pair<double, int>::second);
  return order;
}

// The best placement so far.
class Placer {
 public:
  explicit Placer(std::span<const Interval> intervals)
      : intervals_(intervals.size()),
        problem_(intervals),
        offsets_(PlaceBySweep(problem_)),
        height_(problem_.Height(offsets_)) {}

  int64_t height() const { return height_; }
  int64_t lower_bound() const { return problem_.lower_bound; }

  // Stops as soon as the height is within `goal`.
  void TryHeuristics(int64_t goal) {
    Budget budget(kHeuristicSteps + kHeuristicStepsPerBuffer * std::ssize(offsets_));
    const auto attempt = [&](auto heuristic, auto key) {
      if (height_ <= goal || !IsWorthStarting(budget.left())) return;
      std::optional<Offsets> offsets = heuristic(problem_, OrderBy(problem_, key), budget);
      if (!offsets || problem_.Height(*offsets) >= height_) return;
      offsets_ = *std::move(offsets);
      height_ = problem_.Height(offsets_);
    };
    attempt(PlaceOnSkyline, Longest);
    attempt(PlaceFirstFit, Largest);
  }

  Verdict TrySearch(int64_t capacity, int64_t steps) {
    if (height_ <= capacity) return Verdict::kPlaced;
    if (!IsWorthStarting(steps)) return Verdict::kBudgetSpent;
    Budget budget(steps);
    const Verdict verdict = Search(problem_, capacity, budget, offsets_);
    height_ = problem_.Height(offsets_);
    return verdict;
  }

  // What makes a problem impossible often lies in a short stretch of time, and is far quicker to
  // prove there. Tries stretches of doubling length, each half over the last.
  bool SomeStretchIsImpossible(int64_t capacity, int64_t steps) const {
    Budget budget(steps);
    for (int length = 4; length < problem_.sections(); length *= 2) {
      const int64_t share = budget.left() / 8 / (problem_.sections() / length);
      for (int begin = 0; begin < problem_.sections() && !budget.spent(); begin += length / 2) {
        std::vector<Interval> clipped;
        for (const Buffer& b : problem_.buffers) {
          const Interval part{std::max(b.begin, begin), std::min(b.end, begin + length), b.size};
          if (part.begin < part.end) clipped.push_back(part);
        }
        Budget allowed(share);
        Offsets unused;
        if (Search(Problem(clipped), capacity, allowed, unused) == Verdict::kImpossible)
          return true;
        budget.Spend(share - allowed.left() + std::ssize(offsets_));
      }
    }
    return false;
  }

  Placement Result() const {
    Placement result{std::vector<int64_t>(intervals_), height_, lower_bound()};
    for (size_t b = 0; b < offsets_.size(); ++b) result.offsets[problem_.source[b]] = offsets_[b];
    return result;
  }

 private:
  // No method gets through a problem in much less than this.
  bool IsWorthStarting(int64_t steps) const { return steps >= 120 * std::ssize(offsets_); }

  size_t intervals_;
  Problem problem_;
  Offsets offsets_;
  int64_t height_;
};

}  // namespace
}  // namespace placement

Placement Place(std::span<const Interval> intervals) {
  placement::Placer placer(intervals);
  const int64_t bound = placer.lower_bound();
  placer.TryHeuristics(bound);
  placer.TrySearch(bound, placement::kNarrowGapSteps);
  // Aims at 1%, then halfway between what it has and what it has failed to reach.
  int64_t missed = bound + bound / 100;
  if (placer.TrySearch(missed, placement::kWideGapSteps / 2) == Verdict::kPlaced) {
    return placer.Result();
  }
  for (int round = 0; round < 4; ++round) {
    const int64_t capacity = std::midpoint(missed, placer.height());
    if (placer.TrySearch(capacity, placement::kWideGapSteps / 8) != Verdict::kPlaced) {
      missed = capacity;
    }
  }
  return placer.Result();
}

Fit PlaceWithin(std::span<const Interval> intervals, int64_t capacity, int64_t steps) {
  placement::Placer placer(intervals);
  if (capacity < placer.lower_bound()) return {Verdict::kImpossible, placer.Result()};
  placer.TryHeuristics(capacity);
  Verdict verdict = placer.TrySearch(capacity, steps / 16);
  if (verdict == Verdict::kBudgetSpent) {
    verdict = placer.SomeStretchIsImpossible(capacity, steps / 8)
                  ? Verdict::kImpossible
                  : placer.TrySearch(capacity, steps - steps / 16 - steps / 8);
  }
  return {verdict, placer.Result()};
}

}  // namespace oarlock
