// If any placement exists, one exists in which no buffer can drop to a lower offset. The search
// builds only those, from the bottom: it takes a buffer that can sit at the lowest free level, and
// either puts it there or makes it wait until another has been put under it.
//
// The restriction to such placements, the bound per section and the split into independent parts
// are from M. D. Moffitt, "MiniMalloc", ASPLOS 2023. The order is different: the search works on
// the section with the fewest choices and the most failures, prefers a buffer whose edges line up
// with what is around it, and restarts often.
#include "passes/memory/placement/search.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>
#include <random>
#include <tuple>
#include <utility>

namespace oarlock::placement {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max() / 2;
constexpr int64_t kFailuresPerRestart = 30;

// 1, 1, 2, 1, 1, 2, 4, ...: within a logarithm of the best fixed cutoff, and unbounded.
int64_t Luby(uint64_t index) {
  while (!std::has_single_bit(index + 1)) index -= std::bit_floor(index) - 1;
  return static_cast<int64_t>((index + 1) / 2);
}

struct Range {
  int begin = 0, end = 0;
};

class Searcher {
 public:
  Searcher(const Problem& problem, int64_t capacity, Budget& budget)
      : buffers_(problem.buffers),
        capacity_(capacity),
        budget_(budget),
        states_(buffers_.size()),
        urgency_(buffers_.size()),
        blame_(problem.sections(), 1.0),
        load_(problem.sections() + 1),
        choices_(problem.sections() + 1),
        range_{0, static_cast<int>(buffers_.size())} {}

  Verdict Run(Offsets& offsets) {
    Shuffle();
    while (!budget_.spent()) {
      if (!Gather()) {
        if (TakePendingPart()) continue;
        offsets.resize(states_.size());
        std::ranges::transform(states_, offsets.begin(), &State::lowest);
        return Verdict::kPlaced;
      }
      if (LiftWaiting() && SectionsFit()) {
        if (!Split()) Put(ChooseBuffer(ChooseSection()));
      } else if (decisions_.empty()) {
        return Verdict::kImpossible;
      } else if (++failures_ < kFailuresPerRestart * Luby(restarts_ + 1)) {
        MakeWait(Reopen(decisions_.size() - 1));
      } else {
        Restart();
      }
    }
    return Verdict::kBudgetSpent;
  }

 private:
  struct State {
    int64_t ground = 0;  // The top of the placed buffers that it overlaps.
    int64_t lowest = 0;  // The least offset that it can still get; its offset once placed.
    bool placed = false;

    bool waiting() const { return lowest > ground; }
  };

  // Buffers that overlap none of the others that are unplaced, set aside for later.
  struct Part {
    Range range;
    size_t decisions;  // How many were open when it was set aside.
    int next;          // In `parts_`, or -1.
  };

  // A buffer that was put at the lowest level, and could wait instead.
  struct Decision {
    int buffer;
    Range range;
    size_t trail, parts;
    int pending;
  };

  State& Edit(int b) {
    trail_.emplace_back(b, states_[b]);
    return states_[b];
  }

  // Lists the unplaced buffers of the range. False if there are none.
  bool Gather() {
    active_.clear();
    sections_.end = 0;
    for (int b = range_.begin; b < range_.end; ++b) {
      if (states_[b].placed) continue;
      active_.push_back(b);
      sections_.end = std::max(sections_.end, buffers_[b].end);
    }
    if (active_.empty()) return false;
    range_ = {active_.front(), active_.back() + 1};
    sections_.begin = buffers_[active_.front()].begin;
    budget_.Spend(32 + 8 * (std::ssize(active_) + sections_.end - sections_.begin));
    return true;
  }

  bool Fail(Range sections) {
    const double share = 1.0 / (sections.end - sections.begin);
    for (int s = sections.begin; s < sections.end; ++s) blame_[s] += share;
    return false;
  }

  // A waiting buffer will lie on one that is not placed yet.
  bool LiftWaiting() {
    int64_t first_top = kNever;
    level_ = kNever;
    for (const int b : active_) {
      if (states_[b].waiting()) continue;
      level_ = std::min(level_, states_[b].lowest);
      first_top = std::min(first_top, states_[b].lowest + buffers_[b].size);
    }
    if (level_ == kNever) return Fail(sections_);
    for (const int b : active_) {
      if (!states_[b].waiting()) continue;
      const Buffer& buffer = buffers_[b];
      int64_t bottom = kNever;
      int64_t top = kNever;
      for (const int other : active_) {
        if (other == b || !buffer.Overlaps(buffers_[other])) continue;
        bottom = std::min(bottom, states_[other].lowest);
        top = std::min(top, states_[other].lowest + buffers_[other].size);
      }
      budget_.Spend(std::ssize(active_));
      top = std::max(top, first_top);
      // If nothing can take the place that it gave up, it could drop back there.
      if (bottom >= states_[b].ground + buffer.size || top + buffer.size > capacity_) {
        return Fail({buffer.begin, buffer.end});
      }
      if (top > states_[b].lowest) Edit(b).lowest = top;
    }
    return true;
  }

  // A section's floor is the least offset open to any of its unplaced buffers. Row k of the table
  // speaks for 2^k sections at once, so a buffer costs two entries however long it lives.
  void ComputeFloors() {
    const int count = sections_.end - sections_.begin;
    const int rows = std::bit_width(static_cast<unsigned>(count));
    floors_.assign(static_cast<size_t>(rows) * count, kNever);
    for (const int b : active_) {
      const int k = std::bit_width(static_cast<unsigned>(buffers_[b].length())) - 1;
      int64_t* row = &floors_[static_cast<size_t>(k) * count];
      for (const int s : {buffers_[b].begin, buffers_[b].end - (1 << k)}) {
        row[s - sections_.begin] = std::min(row[s - sections_.begin], states_[b].lowest);
      }
    }
    for (int k = rows - 1; k > 0; --k) {
      const int64_t* row = &floors_[static_cast<size_t>(k) * count];
      int64_t* halves = &floors_[static_cast<size_t>(k - 1) * count];
      const int half = 1 << (k - 1);
      for (int s = 0; s + 2 * half <= count; ++s) halves[s] = std::min(halves[s], row[s]);
      for (int s = 0; s + 2 * half <= count; ++s) {
        halves[s + half] = std::min(halves[s + half], row[s]);
      }
    }
    budget_.Spend(std::ssize(floors_));
  }

  int64_t Floor(int s) const {
    return s < sections_.begin || s >= sections_.end ? kNever : floors_[s - sections_.begin];
  }

  // Whether every section has room above its floor for its unplaced buffers.
  bool SectionsFit() {
    ComputeFloors();
    std::fill(&load_[sections_.begin], &load_[sections_.end] + 1, 0);
    std::fill(&choices_[sections_.begin], &choices_[sections_.end] + 1, 0);
    for (const int b : active_) {
      const Buffer& buffer = buffers_[b];
      if (states_[b].lowest + buffer.size > capacity_) return Fail({buffer.begin, buffer.end});
      const int at_level = states_[b].lowest == level_ ? 1 : 0;
      load_[buffer.begin] += buffer.size;
      load_[buffer.end] -= buffer.size;
      choices_[buffer.begin] += at_level;
      choices_[buffer.end] -= at_level;
    }
    for (int s = sections_.begin; s < sections_.end; ++s) {
      if (load_[s] > 0 && Floor(s) + load_[s] > capacity_) return Fail({s, s + 1});
      load_[s + 1] += load_[s];
      choices_[s + 1] += choices_[s];
    }
    return true;
  }

  // Sets the active buffers aside as independent parts, if they are more than one.
  bool Split() {
    std::vector<std::pair<double, Range>> found;
    int end = 0;
    for (const int b : active_) {
      if (buffers_[b].begin >= end) found.push_back({0.0, {b, b}});
      end = std::max(end, buffers_[b].end);
      found.back().first = std::max(found.back().first, blame_[buffers_[b].begin]);
      found.back().second.end = b + 1;
    }
    if (found.size() == 1) return false;
    // The part most likely to fail is taken first.
    std::ranges::stable_sort(found, {}, &std::pair<double, Range>::first);
    for (const auto& [blame, range] : found) {
      parts_.push_back({range, decisions_.size(), pending_});
      pending_ = static_cast<int>(parts_.size()) - 1;
    }
    return TakePendingPart();
  }

  // No decision inside a finished part can help another, so those are closed.
  bool TakePendingPart() {
    if (pending_ < 0) return false;
    const Part& part = parts_[pending_];
    decisions_.resize(part.decisions);
    range_ = part.range;
    pending_ = part.next;
    return true;
  }

  int ChooseSection() const {
    int best = -1;
    double least = 0;
    for (int s = sections_.begin; s < sections_.end; ++s) {
      if (choices_[s] == 0) continue;
      // With room to spare, leaving the section empty at this level is one more choice.
      const double spare =
          static_cast<double>(capacity_ - level_ - load_[s]) / static_cast<double>(capacity_);
      const double freedom = (choices_[s] + (spare > 0 ? 1 + 3 * spare : 0)) / blame_[s];
      if (best < 0 || freedom < least) std::tie(best, least) = std::pair(s, freedom);
    }
    return best;
  }

  // Such a buffer can go under all the others in any placement, so it need never wait.
  bool SpansAll(const Buffer& buffer) const {
    return buffer.begin == sections_.begin && buffer.end == sections_.end;
  }

  int ChooseBuffer(int section) const {
    int best = -1;
    std::tuple<bool, int, double> most;
    for (const int b : active_) {
      const Buffer& buffer = buffers_[b];
      if (buffer.begin > section) break;
      if (buffer.end <= section || states_[b].lowest != level_) continue;
      int edges = 0;
      for (const int64_t beside : {Floor(buffer.begin - 1), Floor(buffer.end)}) {
        edges += (beside != level_ ? 1 : 0) + (beside == level_ + buffer.size ? 1 : 0);
      }
      const std::tuple merit(SpansAll(buffer), edges, urgency_[b]);
      if (best < 0 || merit > most) std::tie(best, most) = std::pair(b, merit);
    }
    return best;
  }

  void Put(int b) {
    const Buffer& buffer = buffers_[b];
    if (!SpansAll(buffer)) {
      decisions_.push_back({b, range_, trail_.size(), parts_.size(), pending_});
    }
    const int64_t top = level_ + buffer.size;
    Edit(b).placed = true;
    for (const int other : active_) {
      if (other == b || !buffer.Overlaps(buffers_[other]) || states_[other].ground >= top) continue;
      State& state = Edit(other);
      // Two buffers of one lifetime can swap places, so what failed under this one fails on it.
      const bool waits_on = state.waiting() && buffers_[other].begin == buffer.begin &&
                            buffers_[other].end == buffer.end;
      state.ground = top;
      state.lowest = std::max(state.lowest, waits_on ? top + 1 : top);
    }
    if (decisions_.empty()) trail_.clear();
  }

  // Its twins wait too, since to try one of them would be to try the same again.
  void MakeWait(int b) {
    for (int twin = range_.begin; twin < range_.end; ++twin) {
      const State& state = states_[twin];
      if (!state.placed && !state.waiting() && buffers_[twin] == buffers_[b]) ++Edit(twin).lowest;
    }
  }

  // Goes back to just before a decision, and returns its buffer.
  int Reopen(size_t index) {
    const Decision decision = decisions_[index];
    for (; trail_.size() > decision.trail; trail_.pop_back()) {
      states_[trail_.back().first] = trail_.back().second;
    }
    decisions_.resize(index);
    parts_.resize(decision.parts);
    range_ = decision.range;
    pending_ = decision.pending;
    return decision.buffer;
  }

  void Restart() {
    Reopen(0);
    failures_ = 0;
    ++restarts_;
    Shuffle();
  }

  // Restarts take turns to favour long, large and wide buffers, and half forget old failures.
  void Shuffle() {
    for (int b = range_.begin; b < range_.end; ++b) {
      const double length = buffers_[b].length();
      const auto size = static_cast<double>(buffers_[b].size);
      const double keys[] = {length * size, size, length};
      urgency_[b] = keys[restarts_ % 3] * static_cast<double>(3000 + random_() % 1000);
    }
    for (double& blame : blame_) blame = (blame + 1) / 2;
    budget_.Spend(std::ssize(blame_));
  }

  const std::vector<Buffer>& buffers_;
  const int64_t capacity_;
  Budget& budget_;
  std::minstd_rand random_;
  int64_t failures_ = 0;
  uint64_t restarts_ = 0;

  // By buffer.
  std::vector<State> states_;
  std::vector<double> urgency_;

  // By section.
  std::vector<double> blame_;
  std::vector<int64_t> load_;  // The bytes still to place.
  std::vector<int> choices_;   // The buffers that can sit at `level_`.
  std::vector<int64_t> floors_;

  // The part in hand.
  Range range_;  // Of buffers; those in it that are unplaced are `active_`.
  Range sections_;
  std::vector<int> active_;
  int64_t level_ = 0;

  std::vector<std::pair<int, State>> trail_;
  std::vector<Decision> decisions_;
  std::vector<Part> parts_;
  int pending_ = -1;
};

}  // namespace

Verdict Search(const Problem& problem, int64_t capacity, Budget& budget, Offsets& offsets) {
  return Searcher(problem, capacity, budget).Run(offsets);
}

}  // namespace oarlock::placement
