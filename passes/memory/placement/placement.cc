#include "passes/memory/placement/placement.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "passes/memory/placement/heuristics.h"
#include "passes/memory/placement/problem.h"

namespace oarlock {
namespace placement {
namespace {

constexpr int64_t kBaseSteps = 10'000'000;
constexpr int64_t kStepsPerBuffer = 150;

// The buffers, greatest key first.
template <typename Key>
std::vector<int> OrderBy(const Problem& problem, Key key) {
  std::vector<int> order(problem.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int b) { return key(problem.buffers[b]); });
  return order;
}

Offsets PlaceByHeuristics(const Problem& problem) {
  Offsets best = PlaceBySweep(problem);
  int64_t height = problem.Height(best);
  Budget budget(kBaseSteps + kStepsPerBuffer * std::ssize(best));
  const auto attempt = [&](auto heuristic, auto key) {
    if (height == problem.lower_bound || budget.spent()) return;
    std::optional<Offsets> offsets = heuristic(problem, OrderBy(problem, key), budget);
    if (!offsets || problem.Height(*offsets) >= height) return;
    best = *std::move(offsets);
    height = problem.Height(best);
  };
  attempt(PlaceOnSkyline, [](const Buffer& b) { return std::pair(b.length(), b.size); });
  attempt(PlaceFirstFit, [](const Buffer& b) { return std::pair(b.size, b.length()); });
  return best;
}

}  // namespace
}  // namespace placement

Placement Place(std::span<const Interval> intervals) {
  const placement::Problem problem(intervals);
  const placement::Offsets offsets = placement::PlaceByHeuristics(problem);
  Placement result{std::vector<int64_t>(intervals.size()), problem.Height(offsets),
                   problem.lower_bound};
  for (size_t b = 0; b < offsets.size(); ++b) result.offsets[problem.source[b]] = offsets[b];
  return result;
}

}  // namespace oarlock
