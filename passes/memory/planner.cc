#include "passes/memory/planner.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/regions.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Support/MathExtras.h"
#include "passes/memory/placement/placement.h"
#include "passes/memory/pooled.h"

namespace oarlock {
namespace {

// Sums of this many bytes, over every value that a graph can have, stay within 64 bits.
constexpr int64_t kMaxPlanBytes = int64_t{1} << 56;

int64_t Padded(int64_t bytes) { return static_cast<int64_t>(llvm::alignTo(bytes, kAlignment)); }

class Planner {
 public:
  Planner(const Graph& graph, const PlanOptions& options)
      : graph_(graph), options_(options), pooled_(graph) {
    plan_.values.resize(graph.value_id_bound());
    plan_.reuses = options.reuse;
  }

  absl::StatusOr<Plan> Run() && {
    updated_ = StateUpdatedInPlace(graph_, pooled_);
    for (const Value* argument : graph_.top().arguments()) {
      const bool state = argument->kind() == ValueKind::kState;
      const bool updated = state && updated_[argument->home()->id()];
      Allocate(*argument, updated ? PlannedBuffer::kState
                          : state ? PlannedBuffer::kConstant
                                  : PlannedBuffer::kInput);
      if (updated) plan_.state[argument->home()] = plan_[*argument];
    }
    OARLOCK_RETURN_IF_ERROR(VisitBlock(graph_.top()));
    DropMergedBuffers();
    CountState();
    PlaceInArena(/*on_device=*/true);
    plan_.device_bytes = plan_.arena_bytes;
    PlaceInArena(/*on_device=*/false);
    return std::move(plan_);
  }

 private:
  int32_t now() const { return static_cast<int32_t>(plan_.steps.size()) - 1; }

  int32_t NewBuffer(PlannedBuffer::Space space, int64_t size, const Value* first) {
    const int32_t begin = std::max(now(), 0);
    const bool on_device = first ? OnDevice(*first) : OnDevice(*plan_.steps.back());
    plan_.buffers.push_back({space, begin, begin + 1, size, 0, first, on_device});
    parents_.emplace_back();
    return static_cast<int32_t>(plan_.buffers.size()) - 1;
  }

  void Allocate(const Value& value, PlannedBuffer::Space space = PlannedBuffer::kArena) {
    Location& location = plan_.values[value.id()];
    if (pooled_.contains(value)) {
      location.buffer = Location::kPool;
    } else if (value.type().byte_size() > 0) {
      location.buffer = NewBuffer(space, value.type().byte_size(), &value);
    }
  }

  Location Resolve(Location& location) {
    while (location.fixed() && parents_[location.buffer].fixed()) {
      const Location parent = parents_[location.buffer];
      location = {parent.buffer, parent.offset + location.offset};
    }
    return location;
  }
  Location Resolve(const Value& value) { return Resolve(plan_.values[value.id()]); }

  void KeepAlive(const Value& value) {
    if (const Location location = Resolve(value); location.fixed())
      plan_.buffers[location.buffer].end = now() + 1;
  }

  absl::Status VisitBlock(const Block& block) {
    for (const Op& op : block.ops()) {
      plan_.steps.push_back(&op);
      for (const Use& use : op.operands()) {
        if (use.get() && use.ReadsData()) KeepAlive(*use.get());
      }
      PlaceResults(op);
      OARLOCK_REQUIRE(plan_.no_reuse_bytes <= kMaxPlanBytes,
                      "the program's values are past the limit on size");
      if (op.Is(kYield)) {
        VisitYield(op);
      } else if (!ControlRegions(op).empty()) {
        for (size_t i = 0; i < ControlRegions(op).size(); ++i)
          OARLOCK_RETURN_IF_ERROR(VisitRegion(op, i));
      } else if (options_.workspace_bytes) {
        OARLOCK_ASSIGN_OR_RETURN(const int64_t bytes, options_.workspace_bytes(op));
        if (bytes > 0) plan_.workspaces[&op] = NewBuffer(PlannedBuffer::kArena, bytes, nullptr);
        plan_.no_reuse_bytes += Padded(bytes);
      }
    }
    FindReleases(block);
    return absl::OkStatus();
  }

  void PlaceResults(const Op& op) {
    for (const Sharing& sharing : op.sharing()) {
      const Value& result = op.results()[sharing.result];
      if (sharing.kind == Sharing::kPart || pooled_.contains(result)) continue;
      const Location source = Resolve(*op.operands()[sharing.operand].get());
      plan_.values[result.id()] = {source.buffer, source.offset + sharing.offset};
    }
    for (const Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      if (!plan_[result].fixed())
        Allocate(result, op.Is("feed") ? PlannedBuffer::kInput : PlannedBuffer::kArena);
      if (plan_[result].fixed() && !op.Is("feed") && !result.home()->persistable())
        plan_.no_reuse_bytes += Padded(result.type().byte_size());
    }
    for (const Sharing& sharing : op.sharing()) {
      if (sharing.kind != Sharing::kPart) continue;
      const int32_t part = Resolve(*op.operands()[sharing.operand].get()).buffer;
      const int32_t whole = plan_[op.results()[sharing.result]].buffer;
      if (part < 0 || whole < 0 || part == whole) continue;  // The checker will say what is wrong.
      parents_[part] = {whole, sharing.offset};
      PlannedBuffer& merged = plan_.buffers[whole];
      merged.begin = std::min(merged.begin, plan_.buffers[part].begin);
      merged.space = std::max(merged.space, plan_.buffers[part].space);
    }
  }

  absl::Status VisitRegion(const Op& op, size_t index) {
    const Block& body = *op.regions()[index];
    for (const Value* argument : body.arguments()) {
      const int i = argument->index();
      if (argument->kind() == ValueKind::kCarried) {
        plan_.values[argument->id()] = plan_[op.RegionResults(index)[i]];
      } else if (argument->kind() == ValueKind::kCaptured) {
        plan_.values[argument->id()] = plan_[*op.RegionOperands(index)[i].get()];
      } else {
        Allocate(*argument);
      }
    }
    OARLOCK_RETURN_IF_ERROR(VisitBlock(body));
    // The next iteration needs them all.
    for (const Value* argument : body.arguments()) KeepAlive(*argument);
    return absl::OkStatus();
  }

  // A persistable that the step does not read is computed where it will stay, if it can be.
  void PlaceNewState(const Value& value) {
    const Location location = Resolve(value);
    if (!location.fixed()) {
      plan_.state[value.home()] = location;
      return;
    }
    PlannedBuffer& buffer = plan_.buffers[location.buffer];
    if (buffer.space == PlannedBuffer::kArena && buffer.size == value.type().byte_size()) {
      buffer.space = PlannedBuffer::kState;
      plan_.state[value.home()] = location;
    } else {
      plan_.state[value.home()] = {
          NewBuffer(PlannedBuffer::kState, value.type().byte_size(), &value)};
    }
  }

  void VisitYield(const Op& yield) {
    std::vector<std::pair<const Use*, Location>> copies;
    for (const Use& use : yield.Inputs(kStateSlot)) {
      const Variable* home = use.get()->home();
      if (!updated_[home->id()]) continue;
      if (!plan_.state.contains(home)) PlaceNewState(*use.get());
      copies.emplace_back(&use, Resolve(plan_.state[home]));
    }
    const std::span<Use> carried = yield.Inputs(kCarriedSlot);
    for (size_t i = 0; i < carried.size(); ++i)
      copies.emplace_back(&carried[i], Resolve(*yield.block().arguments()[i]));

    std::erase_if(copies, [&](const auto& copy) {
      return !copy.second.fixed() || Resolve(*copy.first->get()) == copy.second;
    });
    llvm::DenseSet<int32_t> overwritten;
    for (const auto& [use, target] : copies) overwritten.insert(target.buffer);
    for (const auto& [use, target] : copies) {
      if (!overwritten.contains(Resolve(*use->get()).buffer)) continue;
      plan_.staging[use] =
          NewBuffer(PlannedBuffer::kArena, use->get()->type().byte_size(), use->get());
    }
  }

  void FindReleases(const Block& block) {
    llvm::DenseSet<const Value*> read_later;
    for (const Op& op : llvm::reverse(block.ops())) {
      for (const Value& result : op.results()) {
        // The results of a region do not exist yet when its op lets go of things.
        if (plan_[result].pooled() && !read_later.erase(&result))
          plan_.releases[ControlRegions(op).empty() ? &op : op.next()].push_back(&result);
      }
      for (const Use& use : op.operands()) {
        const Value* value = use.get();
        if (value && plan_[*value].pooled() && use.ReadsData() && read_later.insert(value).second)
          plan_.releases[&op].push_back(value);
      }
    }
  }

  void DropMergedBuffers() {
    std::vector<int32_t> new_index(plan_.buffers.size());
    int32_t count = 0;
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      if (parents_[i].fixed()) continue;
      new_index[i] = count;
      plan_.buffers[count++] = plan_.buffers[i];
    }
    plan_.buffers.resize(count);
    const auto renumber = [&](Location& location) {
      if (Resolve(location).fixed()) location.buffer = new_index[location.buffer];
    };
    std::ranges::for_each(plan_.values, renumber);
    for (auto& [variable, location] : plan_.state) renumber(location);
    for (auto& [op, buffer] : plan_.workspaces) buffer = new_index[buffer];
    for (auto& [use, buffer] : plan_.staging) buffer = new_index[buffer];
  }

  void CountState() {
    for (PlannedBuffer& buffer : plan_.buffers) {
      if (buffer.space == PlannedBuffer::kArena) continue;
      if (buffer.space != PlannedBuffer::kInput) plan_.state_bytes += buffer.size;
      buffer.begin = 0;
      buffer.end = now() + 1;
    }
  }

  // Appends the buffers of one side to the arena.
  void PlaceInArena(bool on_device) {
    std::vector<PlannedBuffer*> buffers;
    std::vector<Interval> intervals;
    for (PlannedBuffer& buffer : plan_.buffers) {
      if (buffer.space != PlannedBuffer::kArena || buffer.on_device != on_device) continue;
      buffers.push_back(&buffer);
      intervals.push_back({buffer.begin, buffer.end, Padded(buffer.size)});
    }
    const Placement placement = Place(intervals);
    plan_.lower_bound_bytes += placement.lower_bound;
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i]->offset = plan_.arena_bytes + (options_.reuse ? placement.offsets[i] : 0);
      if (!options_.reuse) plan_.arena_bytes += intervals[i].size;
    }
    if (options_.reuse) plan_.arena_bytes += placement.size;
  }

  const Graph& graph_;
  const PlanOptions& options_;
  const PooledValues pooled_;
  std::vector<const Value*> updated_;
  std::vector<Location> parents_;  // By buffer: where it lies once it has become a part of another.
  Plan plan_;
};

}  // namespace

absl::StatusOr<Plan> MakePlan(const Graph& graph, const PlanOptions& options) {
  return Planner(graph, options).Run();
}

}  // namespace oarlock
