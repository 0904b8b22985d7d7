#include "passes/memory/placement/problem.h"

#include <algorithm>
#include <utility>

namespace oarlock::placement {
namespace {

using Event = std::pair<int64_t, int>;  // A time and whose it is.

void SortByTime(std::vector<Event>& events) {
  // A program's buffers often come in order already.
  if (!std::ranges::is_sorted(events)) std::ranges::stable_sort(events, {}, &Event::first);
}

}  // namespace

Problem::Problem(std::span<const Interval> intervals) {
  std::vector<Event> events;
  events.reserve(intervals.size());
  for (int i = 0; i < std::ssize(intervals); ++i) {
    const Interval& interval = intervals[i];
    // One that is never alive meets no other, but must still lie inside the arena.
    lower_bound = std::max(lower_bound, interval.size);
    if (interval.size > 0 && interval.begin < interval.end) events.emplace_back(interval.begin, i);
  }
  SortByTime(events);
  const int count = static_cast<int>(events.size());
  source.resize(count);
  for (int b = 0; b < count; ++b) {
    source[b] = events[b].second;
    events[b] = {intervals[source[b]].end, b};
  }
  SortByTime(events);

  buffers.reserve(count);
  by_end.reserve(count);
  int64_t alive = 0;
  for (const auto& [time, ending] : events) {
    const size_t begun = buffers.size();
    while (std::ssize(buffers) < count && intervals[source[buffers.size()]].begin < time) {
      buffers.push_back({sections(), 0, intervals[source[buffers.size()]].size});
      alive += buffers.back().size;
    }
    if (buffers.size() > begun) load.push_back(alive);
    lower_bound = std::max(lower_bound, alive);
    buffers[ending].end = sections();
    total_length += buffers[ending].length();
    alive -= buffers[ending].size;
    by_end.push_back(ending);
  }
}

int64_t Problem::Height(const Offsets& offsets) const {
  int64_t height = lower_bound;
  for (size_t b = 0; b < buffers.size(); ++b) {
    height = std::max(height, offsets[b] + buffers[b].size);
  }
  return height;
}

}  // namespace oarlock::placement
