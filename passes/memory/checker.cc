// Plays the plan on a memory that holds, for each range of bytes, the time of its last write. A
// value is intact while no write to its bytes is later than its own making. One walk through a loop
// is enough: what the next iteration needs from this one is checked at the yield.
#include "passes/memory/checker.h"

#include <algorithm>
#include <map>

#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"

namespace oarlock {
namespace {

// Every buffer outside the arena is an address space of its own.
struct Bytes {
  int32_t space = -1;
  int64_t begin = 0;
  int64_t end = 0;

  bool empty() const { return begin == end; }
  friend bool operator==(const Bytes&, const Bytes&) = default;
};

class Memory {
 public:
  struct Write {
    int64_t time = 0;
    const Op* op = nullptr;
  };

  void Record(Bytes bytes, Write write) {
    if (bytes.empty()) return;
    history_.push_back({bytes, write});
    const auto end = Split({bytes.space, bytes.end});
    const auto begin = Split({bytes.space, bytes.begin});
    begin->second = write;
    runs_.erase(std::next(begin), end);
  }

  // The last write to any of these bytes. One that is no later than `since` may be missed.
  Write Latest(Bytes bytes, int64_t since = 0) const {
    Write latest;
    if (bytes.empty()) return latest;
    const Address end{bytes.space, bytes.end};
    // A concat leaves a run for each part. So the runs and the writes since are searched side by
    // side, and the shorter search decides.
    auto recent = history_.rbegin();
    for (auto run = std::prev(runs_.upper_bound({bytes.space, bytes.begin}));
         run != runs_.end() && run->first < end; ++run, ++recent) {
      if (recent == history_.rend() || recent->second.time <= since) return {};
      const Bytes& written = recent->first;
      if (written.space == bytes.space && written.begin < bytes.end && bytes.begin < written.end)
        return recent->second;
      if (run->second.time > latest.time) latest = run->second;
    }
    return latest;
  }

 private:
  using Address = std::pair<int32_t, int64_t>;
  using Runs = std::map<Address, Write>;  // Each lasts until the next starts.

  Runs::iterator Split(Address address) {
    const auto after = runs_.upper_bound(address);
    const auto run = std::prev(after);
    return run->first == address ? run : runs_.emplace_hint(after, address, run->second);
  }

  Runs runs_ = {{{-1, 0}, {}}};
  std::vector<std::pair<Bytes, Write>> history_;
};

class Checker {
 public:
  Checker(const Graph& graph, const OpFacts& facts, const Plan& plan)
      : graph_(graph),
        facts_(facts),
        plan_(plan),
        intact_(graph.value_id_bound()),
        released_(graph.value_id_bound()) {}

  absl::Status Run() {
    OARLOCK_REQUIRE(plan_.values.size() == graph_.value_id_bound(),
                    "it is the plan of another graph");
    for (const PlannedBuffer& buffer : plan_.buffers) {
      const int64_t begin = buffer.on_device ? 0 : plan_.device_bytes;
      const int64_t end = buffer.on_device ? plan_.device_bytes : plan_.arena_bytes;
      OARLOCK_REQUIRE(buffer.space != PlannedBuffer::kArena ||
                          (buffer.offset >= begin && buffer.offset + buffer.size <= end),
                      "a buffer lies outside the arena");
    }
    // What comes from outside has to be apart, as if it had been written there.
    for (const Value* argument : graph_.top().arguments()) {
      OARLOCK_RETURN_IF_ERROR(Arrive(*argument));
      const auto state = plan_.state.find(argument->home());
      OARLOCK_REQUIRE(!IsIn(*argument, PlannedBuffer::kState) ||
                          (state != plan_.state.end() && state->second == plan_[*argument]),
                      "the next step would not find ", argument->name());
    }
    for (const Value* argument : graph_.top().arguments()) OARLOCK_RETURN_IF_ERROR(Read(*argument));
    return CheckBlock(graph_.top());
  }

 private:
  // A write that an op has made, which must survive the op's other writes.
  struct Made {
    Bytes bytes;
    int64_t time;
  };

  bool IsIn(const Value& value, PlannedBuffer::Space space) const {
    return plan_[value].fixed() && plan_.buffers[plan_[value].buffer].space == space;
  }

  Bytes BytesAt(Location location, int64_t size) const {
    if (!location.fixed()) return {};
    const PlannedBuffer& buffer = plan_.buffers[location.buffer];
    const bool arena = buffer.space == PlannedBuffer::kArena;
    const int64_t begin = location.offset + (arena ? buffer.offset : 0);
    return {arena ? -1 : location.buffer, begin, begin + size};
  }
  Bytes BytesOf(const Value& value) const {
    return BytesAt(plan_[value], value.type().byte_size());
  }
  Bytes BytesOf(int32_t buffer) const { return BytesAt({buffer}, plan_.buffers[buffer].size); }

  absl::Status CheckLocation(const Value& value, Location location) const {
    if (location.pooled()) return absl::OkStatus();
    const int64_t size = value.type().byte_size();
    OARLOCK_REQUIRE(size >= 0 && (location.fixed() || size == 0), value.name(),
                    " has no place that fits it");
    if (!location.fixed()) return absl::OkStatus();
    OARLOCK_REQUIRE(location.buffer < std::ssize(plan_.buffers) && location.offset >= 0 &&
                        location.offset + size <= plan_.buffers[location.buffer].size,
                    value.name(), " lies outside its buffer");
    const bool on_device = plan_.buffers[location.buffer].on_device;
    OARLOCK_REQUIRE(on_device == OnDevice(value), value.name(), " lies on the wrong side");
    const int64_t alignment =
        on_device ? kDeviceAlignment : static_cast<int64_t>(SizeOf(value.type().dtype()));
    OARLOCK_REQUIRE(BytesAt(location, size).begin % alignment == 0, value.name(), " is misaligned");
    return absl::OkStatus();
  }

  absl::Status Arrive(const Value& value) {
    OARLOCK_RETURN_IF_ERROR(CheckLocation(value, plan_[value]));
    OARLOCK_REQUIRE(!IsIn(value, PlannedBuffer::kArena), value.name(),
                    " comes from outside, but lies in the arena");
    memory_.Record(BytesOf(value), {intact_[value.id()] = ++clock_, op_});
    return absl::OkStatus();
  }

  // The write that has spoilt the value, or one of time 0.
  Memory::Write Overwriter(const Value& value) {
    int64_t& intact = intact_[value.id()];
    const Memory::Write latest = memory_.Latest(BytesOf(value), intact);
    if (latest.time > intact) return latest;
    intact = clock_;
    return {};
  }

  absl::Status Read(const Value& value) {
    OARLOCK_REQUIRE(!released_[value.id()], value.name(), " was let go before this read");
    const Memory::Write latest = Overwriter(value);
    OARLOCK_REQUIRE(latest.time == 0, value.name(), " was overwritten by ",
                    latest.op ? Describe(*latest.op) : "another argument");
    return absl::OkStatus();
  }

  absl::Status Write(Bytes bytes) {
    if (bytes.empty()) return absl::OkStatus();
    OARLOCK_REQUIRE(bytes.space < 0 || plan_.buffers[bytes.space].space == PlannedBuffer::kState,
                    "it writes to an input or a constant");
    memory_.Record(bytes, {++clock_, op_});
    writes_.push_back({bytes, clock_});
    return absl::OkStatus();
  }

  absl::Status CheckWritesAreApart() {
    for (const Made& write : writes_)
      OARLOCK_REQUIRE(memory_.Latest(write.bytes).time == write.time,
                      "two things that it writes overlap");
    writes_.clear();
    return absl::OkStatus();
  }

  absl::Status CheckBlock(const Block& block) {
    for (const Op& op : block.ops()) {
      op_ = &op;
      if (const absl::Status status = CheckOp(op); !status.ok())
        return InContext(status, Describe(op));
      for (const Block* region : ControlRegions(op)) OARLOCK_RETURN_IF_ERROR(CheckBlock(*region));
      for (const Value& result : op.results()) intact_[result.id()] = clock_;
    }
    return absl::OkStatus();
  }

  absl::Status CheckOp(const Op& op) {
    for (const Use& use : op.operands()) {
      if (use.get() && use.ReadsData()) OARLOCK_RETURN_IF_ERROR(Read(*use.get()));
    }
    for (const Value& result : op.results()) {
      if (op.Writes(result)) OARLOCK_RETURN_IF_ERROR(CheckLocation(result, plan_[result]));
    }
    if (op.Is("feed")) {
      for (const Value& result : op.results()) OARLOCK_RETURN_IF_ERROR(Arrive(result));
    } else if (op.Is(kYield)) {
      OARLOCK_RETURN_IF_ERROR(CheckYield(op));
    } else if (ControlRegions(op).empty()) {
      OARLOCK_RETURN_IF_ERROR(CheckKernel(op));
    }
    for (size_t i = 0; i < ControlRegions(op).size(); ++i)
      OARLOCK_RETURN_IF_ERROR(CheckEntry(op, i));
    if (const auto releases = plan_.releases.find(&op); releases != plan_.releases.end()) {
      for (const Value* value : releases->second) released_[value->id()] = true;
    }
    return absl::OkStatus();
  }

  // Checks a view or a part against the schema's own rule for where `inner` lies in `outer`.
  // `offsets` keeps the rule's answer for the op's other parts.
  absl::Status CheckNested(const Op& op, const std::optional<SlotPair>& pair, const Use& use,
                           const Value& result, bool is_view, std::vector<int64_t>& offsets) const {
    const Slot& input = op.SlotOf(use);
    const Slot& output = op.SlotOf(result);
    OARLOCK_REQUIRE(pair && pair->input == input.name && pair->output == output.name,
                    "its schema does not let ", result.name(), " share ", use.get()->name());
    const Value& inner = is_view ? result : *use.get();
    const Value& outer = is_view ? *use.get() : result;
    const int index =
        static_cast<int>(is_view ? result.index() - output.begin : use.index() - input.begin);
    if (offsets.empty())
      offsets = pair->offset ? pair->offset(OpView(op, facts_)) : std::vector<int64_t>(output.size);
    const Bytes part = BytesOf(inner);
    const Bytes whole = BytesOf(outer);
    OARLOCK_REQUIRE(index < std::ssize(offsets) && plan_[inner].pooled() == plan_[outer].pooled() &&
                        part.space == whole.space && part.begin == whole.begin + offsets[index] &&
                        part.end <= whole.end,
                    inner.name(), " does not lie where it belongs in ", outer.name());
    return absl::OkStatus();
  }

  bool MayOverwrite(const Op& op, const Use& use) const {
    if (!op.schema()) return false;
    const Slot& slot = op.SlotOf(use);
    return std::ranges::any_of(op.schema()->in_place, [&](const SlotPair& pair) {
      // The one result of a fusion pairs with each of its operands.
      const size_t index = HasTrait(op, Trait::kFusion) ? 0 : use.index() - slot.begin;
      const Value* result = pair.input == slot.name ? op.Output(pair.output.str(), index) : nullptr;
      return result && BytesOf(*result) == BytesOf(*use.get()) &&
             result->type().size() == use.get()->type().size() &&
             (!pair.when || pair.when(OpView(op, facts_)));
    });
  }

  absl::Status CheckKernel(const Op& op) {
    // For each result, the bytes that hold the right data already.
    std::vector<std::vector<Bytes>> ready(op.sharing().empty() ? 0 : op.results().size());
    std::vector<int64_t> offsets[2];  // Of the parts, and of the views.
    for (const Sharing& sharing : op.sharing()) {
      const Use& use = op.operands()[sharing.operand];
      const Value& result = op.results()[sharing.result];
      OARLOCK_REQUIRE(op.schema(), "an unknown op shares memory");
      if (sharing.kind == Sharing::kAppend) {
        // It writes only behind the operand's bytes, in memory that is counted and so is its own.
        OARLOCK_REQUIRE(op.Is("concat") && op.operands().size() == op.Inputs("X").size() &&
                            use.index() == 0 && plan_[result].pooled() && !OnDevice(op),
                        "it cannot append to ", use.get()->name());
        continue;
      }
      if (sharing.kind == Sharing::kInPlace) {
        OARLOCK_REQUIRE(!plan_[result].pooled() || MayOverwrite(op, use),
                        "its schema does not let it overwrite ", use.get()->name());
        continue;
      }
      const bool is_view = sharing.kind == Sharing::kView;
      OARLOCK_RETURN_IF_ERROR(CheckNested(op, is_view ? op.schema()->view : op.schema()->parts, use,
                                          result, is_view, offsets[is_view]));
      ready[sharing.result].push_back(BytesOf(is_view ? result : *use.get()));
    }
    for (const Value& result : op.results()) {
      if (!op.Writes(result)) continue;
      Bytes rest = BytesOf(result);
      if (!ready.empty()) {
        std::ranges::sort(ready[result.index()], {}, &Bytes::begin);
        for (const Bytes& part : ready[result.index()]) {
          OARLOCK_RETURN_IF_ERROR(Write({rest.space, rest.begin, part.begin}));
          rest.begin = part.end;
        }
      }
      OARLOCK_RETURN_IF_ERROR(Write(rest));
    }
    if (const auto workspace = plan_.workspaces.find(&op); workspace != plan_.workspaces.end()) {
      OARLOCK_REQUIRE(plan_.buffers[workspace->second].on_device == OnDevice(op),
                      "its workspace lies on the wrong side");
      OARLOCK_RETURN_IF_ERROR(Write(BytesOf(workspace->second)));
    }
    OARLOCK_RETURN_IF_ERROR(CheckWritesAreApart());
    // A kernel reads while it writes.
    for (const Use& use : op.operands()) {
      if (!use.get() || !use.ReadsData()) continue;
      // Read describes the writer when it fails, in time linear in the block.
      const bool intact = Overwriter(*use.get()).time == 0;
      if (!intact && !MayOverwrite(op, use)) return Read(*use.get());
    }
    return absl::OkStatus();
  }

  absl::Status CheckEntry(const Op& op, size_t index) {
    const std::span<Value* const> arguments = op.regions()[index]->arguments();
    const std::span<Use> operands = op.RegionOperands(index);
    const std::span<Value> results = op.RegionResults(index);
    const auto is_copied = [&](size_t i) {
      return BytesOf(*operands[i].get()) != BytesOf(results[i]);
    };
    for (const Value* argument : arguments) {
      const size_t i = argument->index();
      OARLOCK_RETURN_IF_ERROR(CheckLocation(*argument, plan_[*argument]));
      const Location expected = i < results.size()    ? plan_[results[i]]
                                : i < operands.size() ? plan_[*operands[i].get()]
                                                      : Location{Location::kPool};
      OARLOCK_REQUIRE(plan_[*argument] == expected, "the region looks for ", argument->name(),
                      " in the wrong place");
      if (i < results.size() && is_copied(i)) OARLOCK_RETURN_IF_ERROR(Write(BytesOf(*argument)));
    }
    for (const Use& use : operands) OARLOCK_RETURN_IF_ERROR(Read(*use.get()));
    // The region will overwrite what it carries, so no other value may count on those bytes.
    for (size_t i = 0; i < results.size(); ++i) {
      if (!is_copied(i)) OARLOCK_RETURN_IF_ERROR(Write(BytesOf(results[i])));
    }
    OARLOCK_RETURN_IF_ERROR(CheckWritesAreApart());
    for (const Value* argument : arguments) {
      intact_[argument->id()] = argument->kind() == ValueKind::kCaptured
                                    ? intact_[operands[argument->index()].get()->id()]
                                    : clock_;
    }
    return absl::OkStatus();
  }

  absl::Status CheckYield(const Op& yield) {
    std::vector<std::pair<const Use*, Bytes>> copies;
    for (const Use& use : yield.Inputs(kStateSlot)) {
      const auto state = plan_.state.find(use.get()->home());
      if (state == plan_.state.end()) continue;
      OARLOCK_RETURN_IF_ERROR(CheckLocation(*use.get(), state->second));
      copies.emplace_back(&use, BytesAt(state->second, use.get()->type().byte_size()));
      OARLOCK_REQUIRE(copies.back().second.empty() || copies.back().second.space >= 0,
                      use.get()->name(), " is left in the arena");
    }
    const std::span<Use> carried = yield.Inputs(kCarriedSlot);
    for (size_t i = 0; i < carried.size(); ++i) {
      // What goes to the pool is taken before any of the copies.
      const Value& argument = *yield.block().arguments()[i];
      if (!plan_[argument].pooled()) copies.emplace_back(&carried[i], BytesOf(argument));
    }

    for (const auto& [use, target] : copies) {
      if (const auto staged = plan_.staging.find(use); staged != plan_.staging.end())
        OARLOCK_RETURN_IF_ERROR(Write(BytesOf(staged->second)));
    }
    for (const auto& [use, target] : copies) OARLOCK_RETURN_IF_ERROR(Read(*use->get()));
    const auto in_place = [&](const Use* use, Bytes target) {
      return !plan_.staging.contains(use) && BytesOf(*use->get()) == target;
    };
    for (const auto& [use, target] : copies) {
      if (!in_place(use, target)) OARLOCK_RETURN_IF_ERROR(Write(target));
    }
    for (const auto& [use, target] : copies) {
      if (!plan_.staging.contains(use)) OARLOCK_RETURN_IF_ERROR(Read(*use->get()));
    }
    for (const auto& [use, target] : copies) {
      if (in_place(use, target)) OARLOCK_RETURN_IF_ERROR(Write(target));
    }
    OARLOCK_RETURN_IF_ERROR(CheckWritesAreApart());
    for (const Value* argument : yield.block().arguments()) {
      if (argument->kind() == ValueKind::kCaptured && !plan_[*argument].pooled())
        OARLOCK_RETURN_IF_ERROR(Read(*argument));
    }
    return absl::OkStatus();
  }

  const Graph& graph_;
  const OpFacts& facts_;
  const Plan& plan_;
  Memory memory_;
  int64_t clock_ = 0;
  const Op* op_ = nullptr;
  std::vector<int64_t>
      intact_;  // By value: the latest time at which its bytes were known to be right.
  std::vector<bool> released_;
  std::vector<Made> writes_;
};

}  // namespace

absl::Status CheckPlan(const Graph& graph, const OpFacts& facts, const Plan& plan) {
  const absl::Status status = Checker(graph, facts, plan).Run();
  return status.ok() ? status : Internal("the memory plan is wrong: ", status.message());
}

}  // namespace oarlock
