#include "runtime/block_step.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>

#include "ir/devices.h"
#include "ir/program.h"
#include "ir/regions.h"
#include "ir/schema.h"
#include "kernels/backend.h"
#include "runtime/append.h"
#include "runtime/builtins.h"
#include "runtime/kernel_step.h"
#include "runtime/recorded_step.h"
#include "support/interrupt.h"

namespace oarlock {
namespace {

// Where every value has its own addresses, a large program fits only if dead ones lose their pages.
bool GivesPagesBack(const Plan& plan) {
  constexpr int64_t kLargeArena = int64_t{1} << 30;
  return !plan.reuses && plan.arena_bytes - plan.device_bytes > kLargeArena;
}

void GivePagesBack(std::byte* data, int64_t bytes) {
  constexpr uintptr_t kPage = 4096;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kPage);
  if (bytes > skipped) madvise(data + skipped, (bytes - skipped) / kPage * kPage, MADV_DONTNEED);
}

bool Appends(const Op& op) {
  return std::ranges::count(op.sharing(), Sharing::kAppend, &Sharing::kind) > 0;
}

class BlockStep final : public Stretch {
 public:
  struct Entry {
    const Op* op;  // Null for a stretch, whose own entries name theirs.
    std::unique_ptr<Step> step;
    std::vector<Cell*> released;
    std::vector<const PlannedBuffer*> dead;
    OpTime* time = nullptr;
    bool on_device = false;
  };

  explicit BlockStep(Machine& machine) : machine_(machine) {}

  absl::Status Run() override { return Run(/*host_only=*/false); }
  absl::Status RunHostPart() override { return Run(/*host_only=*/true); }

  std::vector<Entry> entries;

 private:
  absl::Status Run(bool host_only) {
    for (Entry& entry : entries) {
      if (!host_only || !entry.on_device) {
        OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
        const absl::Status status = entry.time ? RunTimed(entry) : entry.step->Run();
        if (!status.ok()) return entry.op ? InContext(status, Describe(*entry.op)) : status;
      }
      for (Cell* cell : entry.released) cell->LetGo();
      for (const PlannedBuffer* buffer : entry.dead) {
        std::byte* data = machine_.buffers[buffer - machine_.plan.buffers.data()];
        if (GivesPagesBack(machine_.plan) && !buffer->on_device) {
          GivePagesBack(data, buffer->size);
        } else if (machine_.sanitize) {
          machine_.Poison(data, buffer->on_device, buffer->size);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status RunTimed(Entry& entry) const {
    const auto start = std::chrono::steady_clock::now();
    absl::Status status = entry.step->Run();
    if (entry.on_device) machine_.stream->Wait();
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    OpTime& time = *entry.time;
    time.seconds += seconds;
    time.min_seconds = time.calls++ == 0 ? seconds : std::min(time.min_seconds, seconds);
    return status;
  }

  Machine& machine_;
};

// For an op of the executor's that reads the elements of its operands.
class GapClosingStep final : public Step {
 public:
  GapClosingStep(const Op& op, Machine& machine, std::unique_ptr<Step> step)
      : op_(op), machine_(machine), step_(std::move(step)) {}

  absl::Status Run() override {
    for (const Use& use : op_.operands()) {
      if (machine_[use].has_gaps()) machine_[use] = machine_.WithoutGaps(machine_[use]);
    }
    return step_->Run();
  }

 private:
  const Op& op_;
  Machine& machine_;
  const std::unique_ptr<Step> step_;
};

class Binder {
 public:
  Binder(Compiled& compiled, Machine& machine, std::deque<OpTime>* times)
      : compiled_(compiled), machine_(machine), times_(times), name_(*compiled.graph) {
    machine.appends = std::ranges::any_of(llvm::make_pointee_range(machine.plan.steps), Appends);
    if (!machine.sanitize && !GivesPagesBack(machine.plan)) return;
    for (const PlannedBuffer& buffer : machine.plan.buffers) {
      if (buffer.space != PlannedBuffer::kArena) continue;
      // At the edge of a region, the bytes may be in use again by the time that the step returns.
      const Op* last = machine.plan.steps[buffer.end - 1];
      if (ControlRegions(*last).empty() && !last->Is(kYield)) dead_after_[last].push_back(&buffer);
    }
  }

  absl::StatusOr<std::unique_ptr<Step>> Bind(const Block& block) {
    auto bound = std::make_unique<BlockStep>(machine_);
    std::vector<BlockStep::Entry> stretch;
    for (const Op& op : block.ops()) {
      if (op.Is(kYield)) break;
      BlockStep::Entry entry{.op = &op, .dead = dead_after_.lookup(&op), .on_device = OnDevice(op)};
      const bool recordable = IsRecordable(op);
      if (!recordable) EndStretch(stretch, *bound);
      if (times_ && ControlRegions(op).empty() && !op.Is(kUndef))
        entry.time = &times_->emplace_back(std::string(op.type().str()), Description(op));
      absl::StatusOr<std::unique_ptr<Step>> step = BindOp(op);
      if (!step.ok()) return InContext(step.status(), name_(op));
      entry.step = *std::move(step);
      if (ControlRegions(op).empty()) {
        for (const Value* value : machine_.plan.releases.lookup(&op))
          entry.released.push_back(&machine_[*value]);
      }
      (recordable ? stretch : bound->entries).push_back(std::move(entry));
    }
    EndStretch(stretch, *bound);
    return bound;
  }

 private:
  bool IsRecordable(const Op& op) const {
    if (!machine_.stream || machine_.sanitize || times_ || IsTransfer(op) ||
        !ControlRegions(op).empty())
      return false;
    if (!OnDevice(op)) return op.effect() != Effect::kRandom;
    return compiled_.kernels[op.id()].kernel &&
           std::ranges::none_of(op.results(), [&](const Value& v) { return machine_.IsPooled(v); });
  }

  void EndStretch(std::vector<BlockStep::Entry>& entries, BlockStep& block) {
    if (std::ranges::count_if(entries, &BlockStep::Entry::on_device) < 2) {
      std::ranges::move(entries, std::back_inserter(block.entries));
    } else {
      auto stretch = std::make_unique<BlockStep>(machine_);
      stretch->entries = std::move(entries);
      block.entries.push_back({nullptr, MakeRecordedStep(std::move(stretch), machine_)});
    }
    entries.clear();
  }

  absl::StatusOr<std::unique_ptr<Step>> BindOp(const Op& op) {
    if (ControlRegions(op).size() == 1) {
      OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Step> body, Bind(*op.regions()[0]));
      return ClosingGaps(op, MakeRegionStep(op, machine_, std::move(body)));
    }
    OARLOCK_REQUIRE(
        FusedBlock(op) || (op.regions().empty() && !FindAttr(op.stored_attrs(), "sub_block")),
        "it must have one block of its own");
    if (RunsAsBuiltin(op, !op.results().empty() && machine_.IsPooled(op.results()[0])))
      return ClosingGaps(op, MakeBuiltinStep(op, machine_));
    std::unique_ptr<Step> step =
        MakeKernelStep(op, machine_, std::move(compiled_.kernels[op.id()]));
    return Appends(op) ? MakeAppendStep(op, machine_, std::move(step)) : std::move(step);
  }

  absl::StatusOr<std::unique_ptr<Step>> ClosingGaps(const Op& op,
                                                    absl::StatusOr<std::unique_ptr<Step>> step) {
    if (!step.ok() || !machine_.appends || op.Is("assign") || op.Is("fetch")) return step;
    return std::make_unique<GapClosingStep>(op, machine_, *std::move(step));
  }

  std::string Description(const Op& op) const {
    const Value* main = nullptr;
    for (const Value& result : op.results()) {
      if (result.home() && (!main || result.type().byte_size() > main->type().byte_size()))
        main = &result;
    }
    return main ? absl::StrCat(name_(op), ": ", main->type(), " ", main->name()) : name_(op);
  }

  Compiled& compiled_;
  Machine& machine_;
  std::deque<OpTime>* times_;
  const OpNamer name_;
  llvm::DenseMap<const Op*, std::vector<const PlannedBuffer*>> dead_after_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Step>> BindTopBlock(Compiled& compiled, Machine& machine,
                                                   std::deque<OpTime>* times) {
  return Binder(compiled, machine, times).Bind(compiled.graph->top());
}

}  // namespace oarlock
