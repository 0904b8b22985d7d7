#include "kernels/cuda/generate/group.h"

#include <algorithm>
#include <map>

#include "kernels/cuda/generate/overlap.h"
#include "kernels/cuda/generate/recompute.h"
#include "kernels/cuda/generate/tiles.h"
#include "kernels/cuda/stream.h"

namespace oarlock::cuda {
namespace {

using elementwise::Chain;
using elementwise::ChainStep;
using Node = Group::Node;
using Step = ChainStep::Kind;

constexpr size_t kMaxNodes = 400;  // A longer kernel is slow to compile, and may spill registers.

Axes AllAxes(const Dims& dims) {
  Axes axes = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) axes |= Axes{dims[axis] != 1} << axis;
  return axes;
}

// Those along which a place has elements of its own, in a chain over `dims`.
Axes AxesOf(const Place& place, const Dims& dims) {
  if (place.size == Product(dims)) return AllAxes(dims);
  Dims aligned = place.dims;
  aligned.insert(aligned.begin(), dims.size(), 1);
  return AllAxes(Dims(aligned.end() - std::ssize(dims), aligned.end()));
}

// Those to temporaries that no later chain reads.
void DropDeadWrites(std::vector<Chain>& chains, const KernelSetup& setup) {
  std::vector<Place> live;
  for (Chain& chain : llvm::reverse(chains)) {
    chain = Part(chain, [&](const ChainStep& step) {
      const auto overlaps = [&](const Place& read) { return MayOverlap(read, step.place, setup); };
      return step.place.kind != Place::Kind::kWorkspace || std::ranges::any_of(live, overlaps);
    });
    for (const ChainStep& step : chain.steps) {
      if (step.writes()) std::erase_if(live, [&](auto& read) { return IsSame(read, step.place); });
    }
    for (const ChainStep& step : chain.steps) {
      if (step.kind == Step::kRead && step.place.kind == Place::Kind::kWorkspace)
        live.push_back(step.place);
    }
  }
}

class Grouper {
 public:
  explicit Grouper(KernelSetup& setup) : setup_(setup) {}

  // A kernel has one kind of rows, so reductions along other axes go first, in chains of their own.
  void AddSplit(Chain chain) {
    if (Product(chain.dims) == 0) return AddEmpty(chain);
    std::map<Axes, std::vector<ChainStep*>> kinds;
    for (ChainStep& step : chain.steps) {
      if (step.kind == Step::kReduce) kinds[AxesOf(step.place, chain.dims)].push_back(&step);
    }
    const Axes main = kinds.empty() ? 0 : kinds.rbegin()->first;
    std::vector<Chain> copies;
    for (const auto& [kept, steps] : kinds) {
      if (kept == main) break;
      for (ChainStep* step : steps) HoldBack(chain, step->place, copies);
      Add(Part(chain, [&](const ChainStep& step) { return llvm::is_contained(steps, &step); }));
    }
    Add(Part(chain, [&](const ChainStep& step) {
      return step.kind == Step::kWrite || AxesOf(step.place, chain.dims) == main;
    }));
    for (const Chain& copy : copies) Add(copy);
  }

  std::vector<Group> Finish(bool last) && {
    std::vector<Place> read_later;
    for (Group& group : llvm::reverse(groups_)) {
      std::erase_if(group.stores, [&](const Group::Store& store) {
        const auto overlaps = [&](const Place& read) { return Overlaps(read, store.place); };
        return last && store.place.kind == Place::Kind::kWorkspace &&
               std::ranges::none_of(read_later, overlaps);
      });
      for (const auto& [node, needed] : llvm::zip(group.nodes, group.NeededNodes())) {
        if (needed && node.kind == Node::kLoad && node.place.kind == Place::Kind::kWorkspace)
          read_later.push_back(node.place);
      }
    }
    std::erase_if(groups_, [](const Group& group) { return group.stores.empty(); });
    return std::move(groups_);
  }

 private:
  bool Overlaps(const Place& a, const Place& b) const { return MayOverlap(a, b, setup_); }

  // Only its reductions give anything: each folds no elements.
  void AddEmpty(const Chain& chain) {
    for (ChainStep step : chain.steps) {
      if (step.kind != Step::kReduce || step.place.size == 0) continue;
      step.arguments = {0};
      step.place = step.place.As({step.place.size, 1});
      Add({chain.dtype, {step.place.size, 0}, {{.kind = Step::kConstant}, step}});
    }
  }

  // Sends an early result through the workspace if the chain may still have to read what is there.
  void HoldBack(const Chain& chain, Place& place, std::vector<Chain>& copies) {
    const auto reads = [&](const ChainStep& step) {
      return step.kind == Step::kRead && Overlaps(step.place, place);
    };
    if (std::ranges::none_of(chain.steps, reads)) return;
    const Place target = place;
    place.kind = Place::Kind::kWorkspace;
    place.position = setup_.ReserveWorkspace(place.bytes());
    place.offset = 0;
    copies.push_back({chain.dtype,
                      place.dims,
                      {{.kind = Step::kRead, .place = place},
                       {.kind = Step::kWrite, .arguments = {0}, .place = target}}});
  }

  void Add(const Chain& chain) {
    if (chain.steps.empty()) return;
    if (!groups_.empty() && IsRelated(groups_.back(), chain)) {
      Group joined = groups_.back();
      if (Join(joined, chain) && joined.nodes.size() <= kMaxNodes &&
          (joined.Passes() <= 1 || FillsTheGpuUnsplit(joined))) {
        groups_.back() = std::move(joined);
        return;
      }
    }
    OARLOCK_CHECK(Join(groups_.emplace_back(chain.dtype, chain.dims), chain));
  }

  // Chains that have nothing to do with each other are better off as jobs of one launch.
  bool IsRelated(const Group& group, const Chain& chain) const {
    return std::ranges::any_of(chain.steps, [&](const ChainStep& step) {
      const auto stored = [&](const Group::Store& store) {
        return Overlaps(store.place, step.place);
      };
      const auto loaded = [&](const Node& node) {
        return node.kind == Node::kLoad && (step.writes() || step.place.size > 1) &&
               Overlaps(node.place, step.place);
      };
      return std::ranges::any_of(group.stores, stored) || std::ranges::any_of(group.nodes, loaded);
    });
  }

  // The axes of each step's place, if the chain is over the group's elements or over its rows.
  static std::optional<std::vector<Axes>> Align(Group& group, const Chain& chain) {
    const int64_t size = Product(chain.dims);
    const bool whole = chain.dims == group.dims;
    if (!whole && size == 1 && !group.kept) group.kept = 0;
    Dims rows = group.dims;
    for (size_t axis = 0; axis < rows.size(); ++axis)
      rows[axis] = group.Kept() >> axis & 1 ? rows[axis] : 1;
    if (!whole && size != Product(rows)) return std::nullopt;
    std::vector<Axes> all;
    for (const ChainStep& step : chain.steps) {
      Axes& axes = all.emplace_back(step.place ? AxesOf(step.place, chain.dims) : 0);
      if (!whole && chain.dims != rows && axes != 0) {
        if (step.place.size != size) return std::nullopt;
        axes = group.Kept();
      }
      if (step.kind != Step::kReduce) continue;
      if (!whole || group.kept.value_or(axes) != axes) return std::nullopt;
      group.kept = axes;
    }
    return all;
  }

  // False, with the group spoilt, if a thread would meet an element that another one writes.
  bool Join(Group& group, const Chain& chain) const {
    if (chain.dtype != group.dtype) return false;
    const std::optional<std::vector<Axes>> axes = Align(group, chain);
    if (!axes) return false;
    const size_t earlier = group.nodes.size();
    std::vector<int> nodes;
    std::vector<Group::Store> stores;
    for (const auto& [step, varies] : llvm::zip(chain.steps, *axes)) {
      Node node{.place = step.place, .formula = step.formula, .number = step.number};
      for (int argument : step.arguments) node.arguments.push_back(nodes[argument]);
      node.fold = step.fold;
      node.kind = step.kind == Step::kConstant ? Node::kConstant
                  : step.kind == Step::kApply  ? Node::kApply
                                               : Node::kReduce;
      nodes.push_back(step.kind == Step::kRead    ? Read(group, step.place, varies)
                      : step.kind == Step::kWrite ? node.arguments[0]
                                                  : AddNode(group, std::move(node)));
      if (nodes.back() < 0) return false;
      if (step.writes()) stores.push_back({step.place, varies, nodes.back()});
    }
    for (const Group::Store& store : stores) {
      const auto clashes = [&](const Place& other, Axes varies) {
        return Overlaps(other, store.place) &&
               (varies != store.varies || !StartAlike(other, store.place));
      };
      for (const Node& node : std::span(group.nodes).first(earlier)) {
        if (node.kind == Node::kLoad && clashes(node.place, node.varies)) return false;
      }
      // A temporary that takes the memory of another ends that one's life.
      std::erase_if(group.stores, [&](const Group::Store& old) {
        return old.place.kind == Place::Kind::kWorkspace ? Overlaps(old.place, store.place)
                                                         : IsSame(old.place, store.place);
      });
      for (const Group::Store& old : group.stores) {
        if (clashes(old.place, old.varies)) return false;
      }
      group.stores.push_back(store);
    }
    return true;
  }

  // The node with the place's elements; -1 if another thread may be writing them.
  int Read(Group& group, const Place& place, Axes varies) const {
    for (const Group::Store& store : group.stores) {
      if (!Overlaps(store.place, place)) continue;
      if (store.varies != varies || !StartAlike(store.place, place)) return -1;
      if (store.place.kind != place.kind) continue;  // An operand, on which a result may lie.
      if (!IsSame(store.place, place)) return -1;
      const bool exact =
          place.dtype == group.dtype && group.nodes[store.node].kind != Node::kReduce;
      return exact ? store.node : AddNode(group, {Node::kRound, {store.node}, place});
    }
    for (int i = 0; i < std::ssize(group.nodes); ++i) {
      const Node& node = group.nodes[i];
      if (node.kind == Node::kLoad && node.varies == varies && IsSame(node.place, place)) return i;
    }
    return AddNode(group, {.kind = Node::kLoad, .place = place, .varies = varies});
  }

  static int AddNode(Group& group, Node node) {
    for (int argument : node.arguments) {
      node.varies |= group.nodes[argument].varies;
      node.depth = std::max(node.depth, group.nodes[argument].depth);
    }
    if (node.kind == Node::kReduce) {
      node.varies = group.Kept();
      ++node.depth;
    }
    group.nodes.push_back(std::move(node));
    return static_cast<int>(group.nodes.size()) - 1;
  }

  KernelSetup& setup_;
  std::vector<Group> groups_;
};

}  // namespace

Axes Group::Kept() const { return kept.value_or(AllAxes(dims)); }

int Group::Passes() const {
  int passes = 0;
  for (const Store& store : stores)
    passes = std::max(passes, nodes[store.node].depth + !IsPerRow(store.varies));
  return passes;
}

std::vector<bool> Group::NeededNodes() const {
  std::vector<bool> needed(nodes.size());
  for (const Store& store : stores) needed[store.node] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    for (int argument : nodes[i].arguments) needed[argument] = needed[argument] || needed[i];
  }
  return needed;
}

absl::StatusOr<std::vector<Group>> MakeGroups(std::span<const Chain> chains, bool last,
                                              KernelSetup& setup) {
  std::vector<Chain> ready;
  for (const Chain& given : chains) {
    OARLOCK_RETURN_IF_ERROR(elementwise::ChainLoop::Of(given).status());
    ready.push_back(Recomputing(Part(given, &ChainStep::writes), ready, setup));
    for (const ChainStep& step : ready.back().steps) {
      if (step.place && !Holds(step.place.dtype))
        return Unsupported("element type ", step.place.dtype, " is not supported");
    }
  }
  if (last) DropDeadWrites(ready, setup);
  Grouper grouper(setup);
  for (Chain& chain : ready) grouper.AddSplit(std::move(chain));
  return std::move(grouper).Finish(last);
}

bool AreIndependent(const Group& a, const Group& b, const KernelSetup& setup) {
  const auto spoils = [&](const Group& writer, const Group& other) {
    return std::ranges::any_of(writer.stores, [&](const Group::Store& store) {
      const auto overlaps = [&](const Place& place) {
        return MayOverlap(place, store.place, setup);
      };
      const auto loads = [&](const Node& node) {
        return node.kind == Node::kLoad && overlaps(node.place);
      };
      return std::ranges::any_of(other.stores, overlaps, &Group::Store::place) ||
             std::ranges::any_of(other.nodes, loads);
    });
  };
  return !spoils(a, b) && !spoils(b, a);
}

}  // namespace oarlock::cuda
