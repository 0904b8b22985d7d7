#include <iterator>
#include <map>
#include <memory_resource>
#include <set>
#include <utility>

#include "passes/memory/placement/heuristics.h"

namespace oarlock::placement {
namespace {

// The free ranges of an arena that grows when it must.
class Holes {
 public:
  explicit Holes(int64_t size) : top_(size) { Add(0, size); }

  int64_t Take(int64_t size) {
    if (by_size_.empty() || by_size_.rbegin()->first < size) Grow(size);
    const auto [room, offset] = *by_size_.lower_bound({size, 0});
    Remove(by_offset_.find(offset));
    // Keeping to the arena's two ends leaves what is free in one piece.
    const bool at_top = offset > 0 && offset + room == top_;
    Add(at_top ? offset : offset + size, room - size);
    return at_top ? top_ - size : offset;
  }

  void Release(int64_t offset, int64_t size) {
    auto after = by_offset_.lower_bound(offset);
    if (after != by_offset_.end() && after->first == offset + size) {
      size += after->second;
      after = Remove(after);
    }
    if (after != by_offset_.begin()) {
      const auto before = std::prev(after);
      if (before->first + before->second == offset) {
        offset = before->first;
        size += before->second;
        Remove(before);
      }
    }
    Add(offset, size);
  }

 private:
  using ByOffset = std::pmr::map<int64_t, int64_t>;

  void Grow(int64_t size) {
    if (!by_offset_.empty()) {
      const auto [offset, room] = *by_offset_.rbegin();
      if (offset + room == top_) size -= room;
    }
    Release(top_, size);
    top_ += size;
  }

  void Add(int64_t offset, int64_t size) {
    if (size == 0) return;
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  ByOffset::iterator Remove(ByOffset::iterator hole) {
    by_size_.erase({hole->second, hole->first});
    return by_offset_.erase(hole);
  }

  std::pmr::unsynchronized_pool_resource nodes_;
  ByOffset by_offset_{&nodes_};
  std::pmr::set<std::pair<int64_t, int64_t>> by_size_{&nodes_};
  int64_t top_;
};

}  // namespace

Offsets PlaceBySweep(const Problem& problem) {
  Offsets offsets;
  offsets.reserve(problem.buffers.size());
  Holes holes(problem.lower_bound);
  auto ending = problem.by_end.begin();
  for (const Buffer& buffer : problem.buffers) {
    for (; problem.buffers[*ending].end <= buffer.begin; ++ending) {
      holes.Release(offsets[*ending], problem.buffers[*ending].size);
    }
    offsets.push_back(holes.Take(buffer.size));
  }
  return offsets;
}

}  // namespace oarlock::placement
