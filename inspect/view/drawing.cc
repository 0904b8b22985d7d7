// An edge that would only add clutter becomes a line on its reader's card: one from another phase
// outside the sheet, or one of the many that fan out of a group or into it.
#include "inspect/view/drawing.h"

#include "inspect/view/cards.h"
#include "inspect/view/errors.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "support/text.h"

namespace oarlock::view {
namespace {

constexpr int kWidestFan = 4;
constexpr size_t kMostOutside = 3;
constexpr size_t kMostStubs = 6;  // Above the sheet, and again below it.

class Drawer {
 public:
  Drawer(const Outline& outline, std::span<const Group> parts, int longest)
      : outline_(outline), parts_(parts), longest_(longest), outside_(parts.size()) {}

  Sheet Run() {
    for (int i = 0; i < std::ssize(parts_); ++i) {
      const Group& part = parts_[i];
      Card card = IsGroup(i) ? GroupCard(outline_, part) : NodeCard(outline_, part.begin);
      ShowError(outline_, part, card);
      card.part = IsGroup(i) ? i : -1;
      card.frame = IsGroup(i) ? -1 : FrameOf(outline_.nodes[part.begin].op);
      folded_ |= IsGroup(i);
      sheet_.cards.push_back(std::move(card));
    }
    for (int i = 0; i < std::ssize(parts_); ++i) {
      for (int node = parts_[i].begin; node < parts_[i].end; ++node) {
        for (const Outline::Edge& edge : outline_.nodes[node].in) Enter(edge, i);
        for (const Outline::Edge& edge : outline_.nodes[node].out) Leave(edge, i);
      }
    }
    AddArrows();
    for (size_t i = 0; i < parts_.size(); ++i) AddOutsideLines(i);
    return std::move(sheet_);
  }

 private:
  bool IsGroup(int card) const { return card < std::ssize(parts_) && !parts_[card].parts.empty(); }
  Phase PhaseOf(int node) const { return outline_.nodes[node].phase; }
  const Value& ValueOf(const Outline::Edge& edge) const {
    return outline_.Origin(*edge.use->get());
  }

  int CardOf(int node) const {
    const auto part = std::ranges::upper_bound(parts_, node, {}, &Group::end);
    return part != parts_.end() && part->begin <= node ? static_cast<int>(part - parts_.begin())
                                                       : -1;
  }

  // An op with a region stands in its own frame.
  int FrameOf(const Op* op) {
    if (op && op->regions().empty()) op = op->block().owner();
    if (!op) return -1;
    if (const auto found = frames_.find(op); found != frames_.end()) return found->second;
    const int parent = FrameOf(op->block().owner());
    sheet_.frames.push_back({absl::StrCat("block ", op->regions()[0]->index()), parent});
    return frames_[op] = static_cast<int>(sheet_.frames.size()) - 1;
  }

  // -1 if there are too many already.
  int Stub(llvm::DenseMap<const Value*, int>& stubs, const Outline::Edge& edge, bool above) {
    const Value* value = &ValueOf(edge);
    if (const auto found = stubs.find(value); found != stubs.end()) return found->second;
    if (stubs.size() >= kMostStubs || PhaseOf(edge.from) != PhaseOf(edge.to) ||
        PhaseOf(edge.to) == Phase::kUpdate)
      return -1;
    const Op& reader = edge.use->user();
    sheet_.cards.push_back(
        {.style = "stub",
         .title = above ? "↑ " + Label(value->name()) : "↓ " + Label(outline_.name(reader), 40),
         .node = above ? edge.from : edge.to});
    return stubs[value] = static_cast<int>(sheet_.cards.size()) - 1;
  }

  void Enter(const Outline::Edge& edge, int card) {
    // A gradient op that needs only the shape of a forward value does not keep it.
    if (!edge.use->ReadsData() && PhaseOf(edge.from) != PhaseOf(edge.to)) return;
    int from = CardOf(edge.from);
    if (from < 0) from = Stub(above_, edge, true);
    if (from < 0 || edge.to - edge.from > longest_) {
      outside_[card].insert(&ValueOf(edge));
    } else if (from != card) {
      edges_[{from, card}].push_back(edge);
    }
  }

  void Leave(const Outline::Edge& edge, int card) {
    const int to = CardOf(edge.to) < 0 ? Stub(below_, edge, false) : -1;
    if (to >= 0) edges_[{card, to}].push_back(edge);
  }

  void AddArrows() {
    std::vector<int> fan_out(sheet_.cards.size());
    std::vector<int> fan_in(sheet_.cards.size());
    for (const auto& [ends, edges] : edges_) {
      ++fan_out[ends.first];
      ++fan_in[ends.second];
    }
    const bool climbs = folded_ && PhaseOf(parts_.front().begin) != PhaseOf(parts_.back().begin);
    for (const auto& [ends, edges] : edges_) {
      const auto [from, to] = ends;
      const Phase start = PhaseOf(edges[0].from);
      const bool saved = start == Phase::kForward && PhaseOf(edges[0].to) != start;
      const bool to_update =
          IsGroup(to) && start != Phase::kUpdate && PhaseOf(edges[0].to) == Phase::kUpdate;
      const bool fans =
          to_update || fan_in[to] > kWidestFan || (fan_out[from] > kWidestFan && edges.size() < 4);
      if (folded_ && fans && to != from + 1 && to < std::ssize(parts_)) {
        for (const Outline::Edge& edge : edges) outside_[to].insert(&ValueOf(edge));
        continue;
      }
      Arrow arrow{from, to, saved ? "saved" : "data", true, climbs && start != Phase::kForward};
      llvm::SmallSetVector<const Value*, 4> values;
      for (const Outline::Edge& edge : edges) {
        values.insert(&ValueOf(edge));
        arrow.stopped &= ValueOf(edge).stop_gradient();
        const Sharing* sharing = IsGroup(from) || IsGroup(to) ? nullptr : outline_.SharingAt(edge);
        if (sharing) arrow.style = sharing->kind == Sharing::kInPlace ? "in-place" : "view";
      }
      arrow.text =
          absl::StrCat(Label(values[0]->name(), 80), " : ", values[0]->type(),
                       values.size() > 1 ? absl::StrCat(", and ", values.size() - 1, " more") : "");
      sheet_.arrows.push_back(std::move(arrow));
    }
  }

  void AddOutsideLines(size_t card) {
    const auto& values = outside_[card];
    std::vector<Card::Line>& lines = sheet_.cards[card].lines;
    if (values.size() > (IsGroup(card) ? 1 : kMostOutside)) {
      lines.push_back({"outside", absl::StrCat("↑ ", Count(values.size(), "earlier value"))});
      return;
    }
    for (const Value* value : values)
      lines.push_back({"outside", "↑ " + Label(value->name()), "", outline_.Producer(*value)});
  }

  const Outline& outline_;
  const std::span<const Group> parts_;
  const int longest_;
  Sheet sheet_;
  bool folded_ = false;
  llvm::DenseMap<const Op*, int> frames_;
  llvm::DenseMap<const Value*, int> above_;
  llvm::DenseMap<const Value*, int> below_;
  llvm::MapVector<std::pair<int, int>, llvm::SmallVector<Outline::Edge, 1>> edges_;  // By cards.
  std::vector<llvm::SmallSetVector<const Value*, 2>> outside_;  // By part: read, but with no arrow.
};

}  // namespace

Sheet Draw(const Outline& outline, std::span<const Group> parts, int longest) {
  return Drawer(outline, parts, longest).Run();
}

}  // namespace oarlock::view
