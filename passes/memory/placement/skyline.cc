#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "passes/memory/placement/heuristics.h"

namespace oarlock::placement {
namespace {

constexpr int kNone = std::numeric_limits<int>::max();

// The buffers still to place, as a tournament tree over their order of beginning.
class Unplaced {
 public:
  Unplaced(const Problem& problem, std::span<const int> order, Budget& budget)
      : budget_(budget),
        leaves_(static_cast<int>(std::bit_ceil(order.size()))),
        nodes_(2 * static_cast<size_t>(leaves_)),
        first_from_(problem.sections() + 1, static_cast<int>(order.size())) {
    for (int rank = 0; rank < std::ssize(order); ++rank) {
      const Buffer& buffer = problem.buffers[order[rank]];
      nodes_[leaves_ + order[rank]] = {rank, buffer.end};
      first_from_[buffer.begin] = std::min(first_from_[buffer.begin], order[rank]);
    }
    for (int node = leaves_ - 1; node > 0; --node) Update(node);
  }

  // The least rank among those that lie within sections [begin, end), or kNone.
  int BestWithin(int begin, int end) {
    int best = kNone;
    int low = leaves_ + first_from_[begin];
    int high = leaves_ + first_from_[end];
    for (; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) Visit(low++, end, best);
      if (high % 2 == 1) Visit(--high, end, best);
    }
    return best;
  }

  void Remove(int buffer) {
    nodes_[leaves_ + buffer] = {};
    for (int node = (leaves_ + buffer) / 2; node > 0; node /= 2) Update(node);
  }

 private:
  struct Least {
    int rank = kNone;
    int end = kNone;
  };

  void Update(int node) {
    const Least left = nodes_[2 * node];
    const Least right = nodes_[2 * node + 1];
    nodes_[node] = {std::min(left.rank, right.rank), std::min(left.end, right.end)};
    budget_.Spend(1);
  }

  void Visit(int node, int end, int& best) {
    budget_.Spend(2);
    if (nodes_[node].rank >= best || nodes_[node].end > end) return;
    if (node >= leaves_) {
      best = nodes_[node].rank;
      return;
    }
    const int better = 2 * node + (nodes_[2 * node + 1].rank < nodes_[2 * node].rank ? 1 : 0);
    Visit(better, end, best);
    Visit(better ^ 1, end, best);
  }

  Budget& budget_;
  int leaves_;
  std::vector<Least> nodes_;
  std::vector<int> first_from_;  // By section: the first buffer that begins there.
};

// Sections of one height, up to where the next stretch begins.
struct Stretch {
  int begin;
  int64_t height;
};

}  // namespace

// What goes into a valley does not depend on any other valley, so the leftmost is filled first:
// `left` descends to it, and `right` holds the rest of the skyline, nearest last.
std::optional<Offsets> PlaceOnSkyline(const Problem& problem, std::span<const int> order,
                                      Budget& budget) {
  constexpr int64_t kWall = std::numeric_limits<int64_t>::max();
  Unplaced unplaced(problem, order, budget);
  Offsets offsets(order.size());
  std::vector<Stretch> left = {{0, kWall}};
  std::vector<Stretch> right = {{problem.sections(), kWall}, {0, 0}};
  for (size_t placed = 0; placed < order.size();) {
    if (budget.spent()) return std::nullopt;
    while (right.back().height <= left.back().height) {
      if (right.back().height < left.back().height) left.push_back(right.back());
      right.pop_back();
    }
    const Stretch valley = left.back();
    const int end = right.back().begin;
    left.pop_back();
    const int rank = unplaced.BestWithin(valley.begin, end);
    if (rank == kNone) {
      right.push_back({valley.begin, std::min(left.back().height, right.back().height)});
      continue;
    }
    const Buffer& buffer = problem.buffers[order[rank]];
    offsets[order[rank]] = valley.height;
    unplaced.Remove(order[rank]);
    ++placed;
    if (buffer.end < end) right.push_back({buffer.end, valley.height});
    right.push_back({buffer.begin, valley.height + buffer.size});
    if (valley.begin < buffer.begin) right.push_back(valley);
  }
  return offsets;
}

}  // namespace oarlock::placement
