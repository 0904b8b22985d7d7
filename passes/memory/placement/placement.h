// Gives each buffer an offset in one arena, so that buffers alive together never overlap.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace oarlock {

// Live over [begin, end). The size may be 0; the sizes of one problem add up to less than 2^62.
struct Interval {
  int64_t begin, end, size;
};

struct Placement {
  std::vector<int64_t> offsets;  // Sums of sizes, so they keep any alignment that all sizes have.
  int64_t size = 0;
  int64_t lower_bound = 0;  // The most bytes live at one time.
};

// The smallest arena found with an effort that is linear in the number of intervals. Effort is
// counted in steps, never in seconds, so the result is the same on every machine.
Placement Place(std::span<const Interval> intervals);

}  // namespace oarlock
