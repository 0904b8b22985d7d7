// A training program splits into forward, backward and update. Within each, a sequence of op types
// that repeats gives the layers, and the rest is cut where the fewest values cross.
#include "inspect/view/groups.h"

#include <numeric>

namespace oarlock::view {
namespace {

// Ops that are shown without folding. A backward part adds many long edges.
constexpr int kWholeProgram = 200;
constexpr int kWholeTrainingProgram = 100;
constexpr int kOpsInGroup = 60;
constexpr int kTooFewToFold = 3;
constexpr int kPartsInGroup = 40;
constexpr int kShortestLayer = 8;
constexpr int kLongestLayer = 400;
constexpr int kSearchesForLayers = 4;  // In what earlier ones have left, to this depth.

class Folder {
 public:
  explicit Folder(const Outline& outline) : outline_(outline) {
    for (const Outline::Node& node : outline.nodes)
      types_.push_back(node.op ? node.op->type().key() : nullptr);
  }

  Group Run() {
    Group root{0, outline_.size(), "all"};
    const bool trains = root.size() > 0 && outline_.nodes.back().phase != Phase::kForward;
    if (root.size() <= (trains ? kWholeTrainingProgram : kWholeProgram)) {
      AddNodes(0, root.end, root.parts);
      return root;
    }
    const auto start_of = [&](Phase phase) {
      return static_cast<int>(
          std::ranges::lower_bound(outline_.nodes, phase, {}, &Outline::Node::phase) -
          outline_.nodes.begin());
    };
    const int backward = start_of(Phase::kBackward);
    const int update = start_of(Phase::kUpdate);
    for (const auto& [begin, end] : {std::pair(0, backward), std::pair(backward, update)}) {
      for (Group& part : Parts(begin, end)) root.parts.push_back(std::move(part));
    }
    Add(update, root.end, "update", root.parts);
    return root;
  }

 private:
  static void AddNodes(int begin, int end, std::vector<Group>& parts) {
    for (int i = begin; i < end; ++i) parts.push_back({i, i + 1});
  }

  void Add(int begin, int end, std::string title, std::vector<Group>& parts) {
    if (end - begin <= kTooFewToFold) return AddNodes(begin, end, parts);
    Group group{begin, end, title.empty() ? Range(begin, end) : std::move(title)};
    if (group.size() <= kOpsInGroup) {
      AddNodes(begin, end, group.parts);
    } else {
      group.parts = Parts(begin, end);
    }
    parts.push_back(std::move(group));
  }

  // By the ops of the outermost block in it.
  std::string Range(int begin, int end) const {
    const Op* first = nullptr;
    const Op* last = nullptr;
    for (int i = begin; i < end; ++i) {
      const Op* op = outline_.nodes[i].op;
      if (!op || op->Is(kYield)) continue;
      if (!first || op->block().index() < first->block().index()) first = op;
      if (&op->block() == &first->block()) last = op;
    }
    if (!first) return "inputs";
    const int block = first->block().index();
    return absl::StrCat("ops ", outline_.name.Position(*first), "–", outline_.name.Position(*last),
                        block == 0 ? "" : absl::StrCat(" of block ", block));
  }

  std::vector<Group> Parts(int begin, int end) {
    std::vector<Group> parts;
    Split(begin, end, Crossings(begin, end), kSearchesForLayers, parts);
    while (std::ssize(parts) > kPartsInGroup) {
      const auto each = static_cast<int>(std::min<size_t>(parts.size() / 12 + 1, 24));
      std::vector<Group> bundles;
      for (size_t i = 0; i < parts.size(); ++i) {
        if (i % each == 0 && i + 1 < parts.size()) bundles.push_back({parts[i].begin});
        bundles.back().end = parts[i].end;
        bundles.back().parts.push_back(std::move(parts[i]));
      }
      for (Group& bundle : bundles) bundle.title = Range(bundle.begin, bundle.end);
      parts = std::move(bundles);
    }
    return parts;
  }

  struct Costs {
    int operator[](int node) const { return crossing[node - begin]; }

    int begin;
    std::vector<int> crossing;
  };

  // What a cut just before each node would sever. Cutting a region costs more than any edges.
  Costs Crossings(int begin, int end) const {
    std::vector<int> crossing(end - begin + 1);
    for (int i = begin; i < end; ++i) {
      int last = i;
      for (const Outline::Edge& edge : outline_.nodes[i].out) {
        if (edge.to < end) last = std::max(last, edge.to);
      }
      ++crossing[i + 1 - begin];
      --crossing[last + 1 - begin];
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
    for (int i = begin; i < end; ++i) {
      const Op* op = outline_.nodes[i].op;
      for (; op && op->block().owner(); op = op->block().owner()) crossing[i - begin] += 1000;
    }
    return {begin, std::move(crossing)};
  }

  struct Repeat {
    int begin = 0;
    int length = 0;
    int period = 1;

    int covered() const { return length / period * period; }
  };

  bool HasShortPeriod(int begin, int length) const {
    for (int period = 1; period < kShortestLayer; ++period) {
      const auto first = types_.begin() + begin;
      if (std::equal(first + period, first + length, first)) return true;
    }
    return false;
  }

  Repeat FindLayers(int begin, int end) const {
    Repeat best;
    for (int period = kShortestLayer; period <= std::min(kLongestLayer, (end - begin) / 2);
         ++period) {
      for (int start = begin, i = begin; i + period <= end; ++i) {
        if (i + period < end && types_[i] == types_[i + period]) continue;
        const Repeat repeat{start, i + period - start, period};
        if (repeat.length >= 2 * period && repeat.covered() > best.covered() &&
            !HasShortPeriod(start, 2 * period))
          best = repeat;
        start = i + 1;
      }
    }
    return best;
  }

  // Of the cheapest cuts, the nearest to `ideal`.
  static int Cheapest(const Costs& costs, int first, int last, int ideal) {
    const auto cost = [&](int at) { return std::pair(costs[at], std::abs(at - ideal)); };
    int best = first;
    for (int at = first; at <= last; ++at) best = cost(at) < cost(best) ? at : best;
    return best;
  }

  void Split(int begin, int end, const Costs& costs, int searches, std::vector<Group>& parts) {
    const Repeat layers =
        searches > 0 && end - begin > kOpsInGroup ? FindLayers(begin, end) : Repeat();
    if (layers.covered() > kOpsInGroup / 2) {
      const int second = layers.begin + layers.period;
      const int first = Cheapest(costs, second, second + layers.length - layers.covered(), second) -
                        layers.period;
      const int count = layers.covered() / layers.period;
      const bool backward = outline_.nodes[first].phase == Phase::kBackward;
      // Two alike in a corner of the program are chance, and no layers.
      const bool named = count > 2 || (searches == kSearchesForLayers &&
                                       layers.covered() * 10 > (end - begin) * 7);
      Split(begin, first, costs, searches - 1, parts);
      for (int i = 0; i < count; ++i) {
        Add(first + i * layers.period, first + (i + 1) * layers.period,
            named ? absl::StrCat("layer ", backward ? count - i : i + 1, " of ", count) : "",
            parts);
      }
      return Split(first + layers.covered(), end, costs, searches - 1, parts);
    }
    constexpr int kUsual = kOpsInGroup * 2 / 3;
    while (end - begin > kOpsInGroup) {
      const int cut = Cheapest(costs, begin + kUsual / 2,
                               std::min(begin + kOpsInGroup, end - kUsual / 2), begin + kUsual);
      Add(std::exchange(begin, cut), cut, "", parts);
    }
    Add(begin, end, "", parts);
  }

  const Outline& outline_;
  std::vector<const void*> types_;
};

}  // namespace

Group Fold(const Outline& outline) { return Folder(outline).Run(); }

}  // namespace oarlock::view
