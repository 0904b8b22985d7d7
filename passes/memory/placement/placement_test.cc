#include "passes/memory/placement/placement.h"

#include <algorithm>
#include <random>

#include "catch2/catch_test_macros.hpp"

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

TEST_CASE("random intervals never collide, and keep their alignment") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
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

}  // namespace
}  // namespace oarlock
