#include <algorithm>
#include <vector>

#include "passes/memory/placement/heuristics.h"

namespace oarlock::placement {
namespace {

struct Placed {
  Buffer buffer;
  int64_t offset;
};

// The buffers placed in one run of sections, lowest first.
using Bucket = std::vector<Placed>;

// `cursors` holds, by bucket, how many of its buffers are known to be out of the way.
int64_t LowestFree(const Buffer& buffer, std::span<const Bucket> buckets,
                   std::vector<size_t>& cursors, Budget& budget) {
  cursors.assign(buckets.size(), 0);
  int64_t offset = 0;
  size_t agreed = 0;
  for (size_t i = 0; agreed < buckets.size(); i = i + 1 == buckets.size() ? 0 : i + 1) {
    const int64_t proposed = offset;
    size_t next = cursors[i];
    for (; next < buckets[i].size() && buckets[i][next].offset < offset + buffer.size; ++next) {
      const Placed& other = buckets[i][next];
      const int64_t top = other.buffer.Overlaps(buffer) ? other.offset + other.buffer.size : 0;
      offset = std::max(offset, top);
    }
    budget.Spend(static_cast<int64_t>(next - cursors[i]) + 4);
    cursors[i] = next;
    agreed = offset == proposed ? agreed + 1 : 1;
  }
  return offset;
}

}  // namespace

std::optional<Offsets> PlaceFirstFit(const Problem& problem, std::span<const int> order,
                                     Budget& budget) {
  // Buckets longer than the average lifetime hold each buffer less than three times on average.
  const int width = static_cast<int>(problem.total_length / std::ssize(order)) + 8;
  std::vector<Bucket> buckets(problem.sections() / width + 1);
  std::vector<size_t> cursors;
  Offsets offsets(order.size());
  for (const int b : order) {
    if (budget.spent()) return std::nullopt;
    const Buffer& buffer = problem.buffers[b];
    const std::span touched(buckets.begin() + buffer.begin / width,
                            buckets.begin() + (buffer.end - 1) / width + 1);
    offsets[b] = LowestFree(buffer, touched, cursors, budget);
    for (Bucket& bucket : touched) {
      const auto above = std::ranges::upper_bound(bucket, offsets[b], {}, &Placed::offset);
      budget.Spend((bucket.end() - above) / 4 + 32);
      bucket.insert(above, {buffer, offsets[b]});
    }
  }
  return offsets;
}

}  // namespace oarlock::placement
