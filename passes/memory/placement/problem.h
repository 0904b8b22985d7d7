// A placement problem with its time compressed, as the heuristics and the search take it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "passes/memory/placement/placement.h"

namespace oarlock::placement {

// Live in sections [begin, end). Neither that range nor the size is empty.
struct Buffer {
  int begin, end;
  int64_t size;

  bool operator==(const Buffer&) const = default;
  int length() const { return end - begin; }
  bool Overlaps(const Buffer& other) const { return begin < other.end && other.begin < end; }
};

using Offsets = std::vector<int64_t>;  // By buffer.

// A section is a largest set of buffers that are all alive together; other moments constrain
// nothing more.
struct Problem {
  explicit Problem(std::span<const Interval> intervals);

  int sections() const { return static_cast<int>(load.size()); }
  int64_t Height(const Offsets& offsets) const;

  std::vector<Buffer> buffers;  // In order of `begin`.
  std::vector<int> source;      // By buffer: its index among the intervals.
  std::vector<int> by_end;      // The buffers in order of `end`.
  std::vector<int64_t> load;    // By section: the bytes alive.
  int64_t lower_bound = 0;
  int64_t total_length = 0;
};

// Steps of work left; one step is about one visit to a buffer.
class Budget {
 public:
  explicit Budget(int64_t steps) : left_(steps) {}

  void Spend(int64_t steps) { left_ -= steps; }
  bool spent() const { return left_ <= 0; }
  int64_t left() const { return left_; }

 private:
  int64_t left_;
};

}  // namespace oarlock::placement
