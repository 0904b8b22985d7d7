#include "passes/memory/placement/placement.h"

#include <algorithm>
#include <random>
#include <set>

#include "catch2/catch_test_macros.hpp"
#include "passes/memory/placement/capacity.h"

namespace oarlock {
namespace {

using Intervals = std::vector<Interval>;

bool Collide(const Interval& a, int64_t a_offset, const Interval& b, int64_t b_offset) {
  return std::max(a.begin, b.begin) < std::min(a.end, b.end) &&
         std::max(a_offset, b_offset) < std::min(a_offset + a.size, b_offset + b.size);
}

bool IsValid(const Intervals& intervals, const Placement& placement) {
  if (placement.offsets.size() != intervals.size()) return false;
  for (size_t i = 0; i < intervals.size(); ++i) {
    const int64_t offset = placement.offsets[i];
    if (offset < 0 || offset + intervals[i].size > placement.size) return false;
    for (size_t j = 0; j < i; ++j) {
      if (Collide(intervals[i], offset, intervals[j], placement.offsets[j])) return false;
    }
  }
  return true;
}

int64_t MostAlive(const Intervals& intervals) {
  int64_t most = 0;
  for (const Interval& at : intervals) {
    int64_t alive = 0;
    for (const Interval& other : intervals) {
      if (other.begin <= at.begin && at.begin < other.end) alive += other.size;
    }
    most = std::max({most, alive, at.size});
  }
  return most;
}

// At each time some buffers end, and new ones take exactly the room that they leave.
Intervals AlwaysFull(std::mt19937& random, int64_t capacity, int64_t times) {
  Intervals intervals;
  for (int64_t time = 0; time < times; ++time) {
    int64_t room = capacity;
    for (const Interval& interval : intervals) room -= interval.end > time ? interval.size : 0;
    while (room > 0) {
      const int64_t size = std::min<int64_t>(room, 1 + random() % (capacity - 1));
      intervals.push_back({time, time + 1 + static_cast<int64_t>(random() % 6), size});
      room -= size;
    }
  }
  return intervals;
}

// Tries every offset for each interval in turn, which must come in order of beginning.
bool FitsByBruteForce(const Intervals& intervals, int64_t capacity) {
  // For each unit of the arena, the time at which it is free again.
  std::set<std::vector<int64_t>> arenas = {std::vector<int64_t>(capacity)};
  for (const Interval& interval : intervals) {
    std::set<std::vector<int64_t>> next;
    for (std::vector<int64_t> arena : arenas) {
      for (int64_t& time : arena) time = std::max(time, interval.begin);
      for (int64_t offset = 0; offset + interval.size <= capacity; ++offset) {
        std::vector<int64_t> taken = arena;
        const std::span units(taken.begin() + offset, interval.size);
        if (std::ranges::max(units) > interval.begin) continue;
        std::ranges::fill(units, interval.end);
        next.insert(taken);
      }
    }
    arenas = std::move(next);
  }
  return !arenas.empty();
}

// Stacks buffers on a skyline until it is level at `capacity`, so they are known to fit.
Intervals Tiling(std::mt19937& random, int64_t capacity, int64_t times) {
  Intervals intervals;
  std::vector<int64_t> skyline(times);
  while (std::ranges::min(skyline) < capacity) {
    const int64_t begin = std::ranges::min_element(skyline) - skyline.begin();
    const int64_t level = skyline[begin];
    int64_t end = begin + 1;
    while (end < times && skyline[end] == level && random() % 8 != 0) ++end;
    int64_t size = std::min<int64_t>(capacity - level, 1 + random() % (capacity / 3));
    if (begin > 0 && random() % 2 == 0) size = skyline[begin - 1] - level;
    std::fill(&skyline[begin], skyline.data() + end, level + size);
    intervals.push_back({begin, end, size});
  }
  return intervals;
}

TEST_CASE("random intervals never collide, and keep their alignment") {
  std::mt19937 random(1);
  for (int round = 0; round < 60; ++round) {
    Intervals intervals(random() % 60);
    const int64_t longest = 1 + random() % 40;
    for (Interval& interval : intervals) {
      interval.begin = static_cast<int64_t>(random() % 40) - 20;
      interval.end = interval.begin + random() % longest;
      interval.size = 64 * (random() % 20);
    }
    const Placement placement = Place(intervals);
    CAPTURE(round);
    REQUIRE(IsValid(intervals, placement));
    REQUIRE(placement.lower_bound == MostAlive(intervals));
    REQUIRE(std::ranges::all_of(placement.offsets, [](int64_t at) { return at % 64 == 0; }));
  }
}

TEST_CASE("the search agrees with brute force") {
  std::mt19937 random(2);
  int impossible = 0;
  for (int round = 0; round < 400; ++round) {
    const int64_t capacity = 6 + round % 3;
    const Intervals intervals = AlwaysFull(random, capacity, 10 + round % 25);
    const bool fits = FitsByBruteForce(intervals, capacity);
    const Fit fit = PlaceWithin(intervals, capacity, 1'000'000'000);
    CAPTURE(round);
    REQUIRE(fit.verdict == (fits ? Verdict::kPlaced : Verdict::kImpossible));
    REQUIRE(IsValid(intervals, fit.placement));
    REQUIRE((fit.placement.size <= capacity) == fits);
    impossible += fits ? 0 : 1;
  }
  CHECK(impossible > 10);
}

TEST_CASE("a tiling is put together again, or the budget is said to be spent") {
  std::mt19937 random(3);
  int needed_search = 0;
  for (int round = 0; round < 100; ++round) {
    const Intervals intervals = Tiling(random, 100, 24);
    CAPTURE(round);
    const Verdict hasty = PlaceWithin(intervals, 100, 0).verdict;
    REQUIRE(hasty != Verdict::kImpossible);
    needed_search += hasty == Verdict::kBudgetSpent ? 1 : 0;
    const Fit fit = PlaceWithin(intervals, 100, 1'000'000'000);
    REQUIRE(fit.verdict == Verdict::kPlaced);
    REQUIRE(fit.placement.size == 100);
    REQUIRE(IsValid(intervals, fit.placement));
    REQUIRE(PlaceWithin(intervals, 99, 0).verdict == Verdict::kImpossible);
  }
  CHECK(needed_search > 20);
}

TEST_CASE("nested lifetimes with temporaries between them reach the bound") {
  constexpr int64_t kLayers = 20'000;
  std::mt19937 random(4);
  Intervals intervals;
  for (int64_t layer = 0; layer < kLayers; ++layer) {
    const auto size = [&] { return static_cast<int64_t>(1 + random() % 1000); };
    intervals.push_back({layer, 2 * kLayers - layer, size()});
    intervals.push_back({layer, layer + 2, size()});
    intervals.push_back({2 * kLayers - layer - 1, 2 * kLayers - layer + 1, size()});
  }
  const Placement placement = Place(intervals);
  CHECK(placement.size <= placement.lower_bound + placement.lower_bound / 1000);
}

}  // namespace
}  // namespace oarlock
