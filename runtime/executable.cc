#include "runtime/executable.h"

#include <algorithm>

#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/type_scope.h"
#include "kernels/backend.h"
#include "kernels/weight_cache.h"
#include "runtime/block_step.h"
#include "runtime/builtins.h"
#include "runtime/prepare.h"
#include "support/mapping.h"

namespace oarlock {
namespace {

// The persistables that lie in one of the plan's state buffers: several if they were coalesced.
struct StateGroup {
  struct Member {
    StateStore::Entry* entry;
    int64_t offset;
    const Value* first;  // Null if the step does not read it.
    const Value* last;
  };

  int32_t buffer;
  std::vector<Member> members;
};

// Paddle's files leave most weights unaligned. A table in which rows are only looked up is used
// where it is mapped, so that it costs no more memory than those rows. The weights of a product are
// aligned only if its kernel turns out to need that.
bool MayBeUnaligned(const Value& value) {
  return std::ranges::all_of(value.uses(), [](const Use& use) {
    const Op& user = use.user();
    // A view would hand the address on.
    if (user.SlotOf(use).kind != SlotKind::kRegion)
      return (TakesUnaligned(use) ||
              (HasTrait(user, Trait::kMatrixProduct) && !IsSetupData(use))) &&
             !std::ranges::count(user.sharing(), use.index(), &Sharing::operand);
    const Value& inside = ArgumentOf(use);
    return inside.kind() == ValueKind::kCaptured && MayBeUnaligned(inside);
  });
}

constexpr size_t kMaxTypes = 1 << 13;  // About a megabyte.
constexpr int64_t kLargeTable = 16 << 20;

class BoundPlan final : public Executable {
 public:
  BoundPlan(Compiled compiled, const RunOptions& options, Memory memory, StateStore& state,
            SeedSequence& seeds, WeightCache& weights)
      : compiled_(std::move(compiled)),
        graph_(*compiled_.graph),
        plan_(compiled_.plan),
        state_(state),
        machine_(graph_, plan_, memory, seeds, options.sanitize),
        inputs_(ProgramInputs(graph_)),
        copies_(machine_) {
    machine_.target = {options.device, memory.stream, &weights};
    machine_.observe = options.observe;
    machine_.lends = options.lend_outputs && !options.sanitize &&
                     graph_.top().yield().Inputs(kStateSlot).empty();
    for (const Op& op : llvm::reverse(graph_.top().ops())) {
      if (!op.Is(kYield) && !op.Is("fetch")) break;
      machine_.last_fetches.insert(&op);
    }
  }

  absl::Status Bind(bool profile) {
    BindArena(false, plan_.device_bytes, plan_.arena_bytes);
    if (plan_.device_bytes > 0) BindArena(true, 0, plan_.device_bytes);
    for (const Block* block : graph_.blocks()) {
      if (IsFused(*block)) continue;
      for (const Value* argument : block->arguments()) BindValue(*argument);
      for (const Op& op : block->ops()) {
        for (const Value& result : op.results()) BindValue(result);
      }
    }
    OARLOCK_RETURN_IF_ERROR(BindState());
    OARLOCK_ASSIGN_OR_RETURN(top_, BindTopBlock(compiled_, machine_, profile ? &times_ : nullptr));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<NamedTensor>> Run(const InputsByName& inputs) override {
    const TypeScope::Entered entered(types_);
    // Whatever the step reads stays alive until its end, though it may replace it in the store.
    std::vector<Tensor> held;
    for (const Value* input : inputs_)
      Attach(*input, held.emplace_back(inputs.at(input->name())->Aligned()));
    for (const auto& [argument, entry] : replaced_) {
      Attach(*argument,
             held.emplace_back(machine_.Bring(entry->tensor, entry->on_device, false).Aligned()));
      machine_[*argument].chunk = entry->growing;
    }
    for (const auto& [argument, tensor] : constants_) {
      if (machine_.IsPooled(*argument)) Attach(*argument, tensor);
    }
    if (machine_.lends) lent_inputs_ = held;
    for (const StateGroup& group : groups_) Gather(group);
    for (const Value* value : outside_) machine_[*value].data = machine_.Address(plan_[*value]);

    machine_.outputs.clear();
    absl::Status status = top_->Run();
    if (status.ok()) status = Finish();
    OARLOCK_RETURN_IF_ERROR(FinishOnDevice());
    OARLOCK_RETURN_IF_ERROR(status);
    if (!machine_.lends) machine_.pools[0].Tidy();
    // The rows that were looked up would pile up over the steps.
    for (const Tensor& table : tables_) {
      if (const std::shared_ptr<Mapping> mapping = Mapping::At(table.data()))
        mapping->DropPages(table.data(), table.byte_size());
    }
    return std::move(machine_.outputs);
  }

  std::vector<OpTime> Profile() const override { return {times_.begin(), times_.end()}; }
  bool IsCluttered() const override { return types_.size() > kMaxTypes; }

 private:
  void BindArena(bool on_device, int64_t begin, int64_t end) {
    std::byte* arena = (arenas_[on_device] = machine_.Reserve(end - begin, on_device)).get();
    if (machine_.sanitize) machine_.Poison(arena, on_device, end - begin);
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      const PlannedBuffer& buffer = plan_.buffers[i];
      if (buffer.space == PlannedBuffer::kArena && buffer.on_device == on_device)
        machine_.buffers[i] = arena + (buffer.offset - begin);
    }
  }

  // The device's failure comes first: the host may only have stumbled over its results.
  absl::Status FinishOnDevice() const {
    if (!machine_.stream) return absl::OkStatus();
    const auto [status, source] = machine_.stream->Finish();
    return source ? InContext(status, Describe(*static_cast<const Op*>(source))) : status;
  }

  void BindValue(const Value& value) {
    const Location location = plan_[value];
    if (location.pooled() || !value.type().IsStatic()) return;
    machine_[value].type = value.type();
    machine_[value].on_device = OnDevice(value);
    if (location.fixed() && plan_.buffers[location.buffer].space != PlannedBuffer::kArena) {
      outside_.push_back(&value);
    } else {
      machine_[value].data = machine_.Address(location);
    }
  }

  StateStore::Entry& EntryOf(const Value& value) {
    return state_.entries[std::string(value.name())];
  }

  absl::Status BindState() {
    llvm::DenseMap<const Variable*, const Value*> unwritten;
    for (const Value* argument : graph_.top().arguments()) {
      if (argument->kind() == ValueKind::kState) unwritten[argument->home()] = argument;
    }
    std::map<int32_t, StateGroup> groups;
    for (const Use& use : graph_.top().yield().Inputs(kStateSlot)) {
      const Value& last = *use.get();
      const Value* first = unwritten.lookup(last.home());
      unwritten.erase(last.home());
      const Location place = plan_.state.lookup(last.home());
      if (place.fixed()) {
        groups[place.buffer].buffer = place.buffer;
        groups[place.buffer].members.push_back({&EntryOf(last), place.offset, first, &last});
        copies_.Add(use, place);
      } else {
        if (first) replaced_.emplace_back(first, &EntryOf(last));
        copied_out_.emplace_back(&last, &EntryOf(last));
      }
    }
    for (auto& [buffer, group] : groups) groups_.push_back(std::move(group));
    std::vector<std::string_view> missing;
    for (const Value* argument : graph_.top().arguments()) {
      const Tensor& weight = argument->home()->weight();
      if (argument->kind() != ValueKind::kState) continue;
      if (!weight && argument->HasUses()) missing.push_back(argument->name());
      // A pass may have added state of its own.
      if (weight && !unwritten.contains(argument->home()) && !EntryOf(*argument).tensor)
        EntryOf(*argument).tensor = weight;
      if (!weight || !unwritten.contains(argument->home())) continue;
      const bool as_it_is = !OnDevice(*argument) && MayBeUnaligned(*argument);
      constants_.emplace_back(argument, as_it_is ? weight : Constant(weight, OnDevice(*argument)));
      Attach(*argument, constants_.back().second);
      AddConstant(*argument);
      if (as_it_is && weight.byte_size() >= kLargeTable && compiled_.open)
        tables_.push_back(weight);
    }
    OARLOCK_REQUIRE(missing.empty(), "there are no weights for ", missing[0],
                    missing.size() > 1 ? absl::StrCat(" and ", missing.size() - 1, " more") : "");
    return absl::OkStatus();
  }

  void AddConstant(const Value& value) {
    machine_.constants.insert(&value);
    for (const Use& use : value.uses()) {
      if (ControlRegions(use.user()).empty() || use.user().SlotOf(use).kind != SlotKind::kRegion)
        continue;
      if (ArgumentOf(use).kind() == ValueKind::kCaptured) AddConstant(ArgumentOf(use));
    }
  }

  Tensor Constant(const Tensor& weight, bool on_device) const {
    WeightCache& cache = *machine_.target.weights;
    if (!on_device) return AlignedOnce(weight, cache);
    std::shared_ptr<std::byte>& copy =
        cache.At(absl::StrCat("device ", weight.byte_size()), weight.data());
    if (!copy)
      copy = std::const_pointer_cast<std::byte>(machine_.Bring(weight, false, true).shared_data());
    return Over(weight, copy);
  }

  // Points a value at memory that is not the plan's.
  void Attach(const Value& value, const Tensor& tensor) {
    machine_[value] = ViewOf(tensor);
    machine_[value].on_device = OnDevice(value);
    machine_.has_lod |= !tensor.lod.empty();
    if (plan_[value].fixed()) machine_.buffers[plan_[value].buffer] = machine_[value].data;
  }

  // Makes the members lie as this plan wants them. Only the first run, or the first after another
  // plan's, has anything to move.
  void Gather(const StateGroup& group) {
    const StateGroup::Member& lead = group.members[0];
    const int64_t size = plan_.buffers[group.buffer].size;
    const bool on_device = plan_.buffers[group.buffer].on_device;
    std::byte*& base = machine_.buffers[group.buffer];
    const std::byte* const old_base = base;
    if (lead.entry->writable && group.members.size() == 1 && lead.entry->tensor.byte_size() == size)
      base = lead.entry->tensor.mutable_data();
    const auto in_place = [&](const StateGroup::Member& member) {
      const Tensor& tensor = member.entry->tensor;
      return base && member.entry->writable && member.entry->on_device == on_device &&
             tensor.data() == base + member.offset && TypeOf(tensor) == member.last->type();
    };
    if (!std::ranges::all_of(group.members, in_place)) {
      const std::shared_ptr<std::byte> memory = machine_.Reserve(size, on_device);
      base = memory.get();
      for (const StateGroup::Member& member : group.members) {
        const Type type = member.last->type();
        const Tensor& old = member.entry->tensor;
        Tensor moved(type.dtype(), type.dims(),
                     std::shared_ptr<const std::byte>(memory, base + member.offset));
        if (member.first && old) {
          machine_.Copy(moved.mutable_data(), on_device, old.data(), member.entry->on_device,
                        moved.byte_size());
        }
        moved.lod = old.lod;
        *member.entry = {std::move(moved), true, on_device};
      }
    }
    machine_.state_moves += base != old_base;
    for (const StateGroup::Member& member : group.members) {
      const Lod& lod = member.entry->tensor.lod;
      machine_.has_lod |= !lod.empty();
      if (member.first)
        machine_[*member.first].lod = lod.empty() ? nullptr : std::make_shared<Lod>(lod);
    }
  }

  absl::Status Finish() {
    const Op& yield = graph_.top().yield();
    for (const Use& use : yield.Inputs(kOutputsSlot)) Output(yield, *use.get(), machine_);
    for (const auto& [value, entry] : copied_out_) {
      const Cell& cell = machine_[*value];
      if (cell.chunk && cell.chunk->growth.runs > 0) {
        *entry = {Over(ViewOf(cell), cell.chunk->owner), true, false, cell.chunk};
      } else if (cell.data) {
        *entry = {machine_.Bring(ViewOf(cell), cell.on_device, false).Copy(), true};
      }
    }
    OARLOCK_RETURN_IF_ERROR(copies_.Run());
    for (const StateGroup& group : groups_) {
      for (const StateGroup::Member& member : group.members) {
        const std::shared_ptr<const Lod>& lod = machine_[*member.last].lod;
        member.entry->tensor.lod = lod ? *lod : Lod();
      }
    }
    machine_.Release(yield);
    return absl::OkStatus();
  }

  TypeScope types_;  // Of the values in the pool. First, since all else may hold them.
  Compiled compiled_;
  const Graph& graph_;
  const Plan& plan_;
  StateStore& state_;
  Machine machine_;
  std::shared_ptr<std::byte> arenas_[2];  // The host's part, and the device's.
  const std::vector<Value*> inputs_;
  std::vector<const Value*> outside_;  // Fixed, but not in the arena.
  std::vector<std::pair<const Value*, Tensor>> constants_;
  std::vector<Tensor> tables_;
  std::vector<Tensor> lent_inputs_;  // An output may be one of them.
  std::vector<StateGroup> groups_;
  // The first and last values of persistables that change their type or size, and get new tensors.
  std::vector<std::pair<const Value*, StateStore::Entry*>> replaced_;
  std::vector<std::pair<const Value*, StateStore::Entry*>> copied_out_;
  ParallelCopy copies_;
  std::deque<OpTime> times_;
  std::unique_ptr<Step> top_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> Executable::Bind(Compiled compiled,
                                                             const RunOptions& options,
                                                             Memory memory, StateStore& state,
                                                             SeedSequence& seeds,
                                                             WeightCache& weights) {
  auto bound =
      std::make_unique<BoundPlan>(std::move(compiled), options, memory, state, seeds, weights);
  OARLOCK_RETURN_IF_ERROR(bound->Bind(options.profile));
  return bound;
}

}  // namespace oarlock
