#include <algorithm>

#include "ir/regions.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/paddle/aliases.h"
#include "passes/memory/aliases.h"
#include "passes/memory/aliases/classes.h"

namespace oarlock {
namespace {

// A place that a name may have. A size of kDynamic overlaps everything.
struct Seat {
  const Value* buffer;  // The write that made it.
  int64_t offset = 0;
  int64_t size = kDynamic;
  int alias = -1;  // By which the name came here.

  bool Overlaps(const Seat& other) const {
    return buffer == other.buffer &&
           (size < 0 || other.size < 0 ||
            (offset < other.offset + other.size && other.offset < offset + size));
  }
  friend bool operator==(const Seat&, const Seat&) = default;
};

class Finder {
 public:
  explicit Finder(const Graph& graph) : graph_(graph), classes_(graph) {}

  std::vector<HiddenAlias> Run() && {
    for (const Value* argument : graph_.top().arguments()) {
      if (classes_.Of(argument->home()) >= 0)
        seats_[argument->home()] = {{argument, 0, argument->type().byte_size()}};
    }
    // The second step starts with what the first left of the persistables.
    for (int step = 0; step < 2; ++step) {
      Visit(graph_.top());
      EndScope(graph_.top());
    }
    for (const auto& [variable, seats] : seats_) {
      for (const Seat& seat : seats) {
        if (seat.alias >= 0 && !Neighbours(*variable, seat).empty())
          aliases_[seat.alias].outlives_step = true;
      }
    }
    return std::move(aliases_);
  }

 private:
  using Seats = llvm::DenseMap<const Variable*, std::vector<Seat>>;

  std::vector<std::pair<const Variable*, Seat>> Neighbours(const Variable& variable,
                                                           const Seat& seat) {
    std::vector<std::pair<const Variable*, Seat>> found;
    for (const Variable* other : classes_.classes[classes_.Of(&variable)].variables) {
      for (const Seat& other_seat : seats_.lookup(other)) {
        if (other != &variable && seat.Overlaps(other_seat)) found.emplace_back(other, other_seat);
      }
    }
    return found;
  }

  void EndScope(const Block& block) {
    for (const Variable* variable : block.variables()) {
      if (IsLocal(*variable, block)) seats_.erase(variable);
    }
  }

  void Visit(const Block& block) {
    for (const Op& op : block.ops()) {
      for (const Block* region : op.regions()) VisitRegion(*region);
      if (op.HidesAlias()) {
        Share(op);
      } else if (!op.Is(kUndef)) {
        for (const Value& result : op.results()) {
          if (classes_.Of(result.home()) >= 0 && op.Writes(result) &&
              op.SlotOf(result).kind != SlotKind::kRegion)
            Write(op, result);
        }
      }
    }
  }

  // The region may not run, so a name may afterwards be where it was. Only an outermost loop is
  // walked twice; that gives the inner ones their second round too.
  void VisitRegion(const Block& body) {
    const bool repeats = HasTrait(*body.owner(), Trait::kLoop) && !in_loop_;
    in_loop_ |= repeats;
    for (int round = 0; round < (repeats ? 2 : 1); ++round) {
      const Seats before = seats_;
      Visit(body);
      if (!KeepsItsScope(body)) EndScope(body);
      for (const auto& [variable, seats] : before) {
        std::ranges::copy_if(seats, std::back_inserter(seats_[variable]), [&](const Seat& seat) {
          return !llvm::is_contained(seats_[variable], seat);
        });
      }
    }
    EndScope(body);
    in_loop_ &= !repeats;
  }

  void Share(const Op& op) {
    const bool coalesce = op.Is("coalesce_tensor");
    const absl::StatusOr<CoalescedLayout> layout =
        coalesce ? LayOutCoalesced(OpView(op)) : Invalid("");
    for (const auto& [source, target] : AliasEdges(op)) {
      const auto [entry, added] = numbers_.try_emplace(target, aliases_.size());
      if (added) aliases_.push_back({&op, source->home(), target->home()});
      if (coalesce) seats_[source->home()] = {{source, 0, source->type().byte_size()}};
      std::vector<Seat> seats = seats_.lookup(source->home());
      for (Seat& seat : seats) {
        seat.alias = entry->second;
        if (!layout.ok() || layout->size < 0) continue;
        seat.offset = layout->offsets[target - op.Outputs("Output").data()] *
                      static_cast<int64_t>(SizeOf(layout->dtype));
        seat.size = target->type().byte_size();
      }
      seats_[target->home()] = std::move(seats);
    }
  }

  void Write(const Op& op, const Value& result) {
    const int64_t size = result.type().byte_size();
    std::vector<Seat> seats = seats_.lookup(result.home());
    std::erase_if(seats, [&](const Seat& seat) {
      return seat.buffer->type().IsStatic() && seat.offset + size > seat.buffer->type().byte_size();
    });
    for (Seat& seat : seats) {
      seat.size = size;
      for (const auto& [other, other_seat] : Neighbours(*result.home(), seat)) {
        for (int alias : {seat.alias, other_seat.alias}) {
          if (alias >= 0) Record(aliases_[alias], op, *result.home(), *other);
        }
      }
    }
    if (seats.empty()) {
      // Names that still hold what this op made in an earlier round do not share the new buffer.
      for (const Variable* other : classes_.classes[classes_.Of(result.home())].variables) {
        std::erase_if(seats_[other], [&](const Seat& seat) { return seat.buffer == &result; });
      }
      seats = {{&result, 0, size}};
    }
    seats_[result.home()] = std::move(seats);
  }

  static void Record(HiddenAlias& alias, const Op& op, const Variable& written,
                     const Variable& reached) {
    auto write = std::ranges::find_if(alias.writes, [&](const HiddenAlias::Write& known) {
      return known.op == &op && known.written == &written;
    });
    if (write == alias.writes.end()) write = alias.writes.insert(write, {&op, &written});
    if (!llvm::is_contained(write->reaches, &reached)) write->reaches.push_back(&reached);
  }

  const Graph& graph_;
  const AliasClasses classes_;
  Seats seats_;
  llvm::DenseMap<const Value*, int> numbers_;  // Of aliases, by their target.
  std::vector<HiddenAlias> aliases_;
  bool in_loop_ = false;
};

}  // namespace

bool HasHiddenAliases(const Graph& graph) {
  bool any = false;
  Walk(graph.top(), [&](const Op& op) { any |= op.HidesAlias(); });
  return any;
}

std::vector<HiddenAlias> FindHiddenAliases(const Graph& graph) { return Finder(graph).Run(); }

}  // namespace oarlock
