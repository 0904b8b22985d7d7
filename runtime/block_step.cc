#include "runtime/block_step.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>

#include "ir/program.h"
#include "runtime/builtins.h"
#include "runtime/kernel_step.h"
#include "support/interrupt.h"

namespace oarlock {
namespace {

// Where every value has its own addresses, a large program fits only if dead ones lose their pages.
bool GivesPagesBack(const Plan& plan) {
  constexpr int64_t kLargeArena = int64_t{1} << 30;
  return plan.arena_bytes > kLargeArena && plan.arena_bytes >= plan.no_reuse_bytes;
}

void GivePagesBack(std::byte* data, int64_t bytes) {
  constexpr uintptr_t kPage = 4096;
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(data) % kPage);
  if (bytes > skipped) madvise(data + skipped, (bytes - skipped) / kPage * kPage, MADV_DONTNEED);
}

class BlockStep final : public Step {
 public:
  struct Entry {
    const Op* op;
    std::unique_ptr<Step> step;
    std::vector<Cell*> released;
    std::vector<const PlannedBuffer*> dead;
    OpTime* time = nullptr;
  };

  explicit BlockStep(Machine& machine) : machine_(machine) {}

  absl::Status Run() override {
    for (Entry& entry : entries) {
      OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
      const absl::Status status = entry.time ? RunTimed(entry) : entry.step->Run();
      if (!status.ok()) return InContext(status, Describe(*entry.op));
      for (Cell* cell : entry.released) cell->LetGo();
      for (const PlannedBuffer* buffer : entry.dead) {
        std::byte* data = machine_.buffers[buffer - machine_.plan.buffers.data()];
        (machine_.sanitize && !GivesPagesBack(machine_.plan)) ? Poison(data, buffer->size)
                                                              : GivePagesBack(data, buffer->size);
      }
    }
    return absl::OkStatus();
  }

  std::vector<Entry> entries;

 private:
  static absl::Status RunTimed(Entry& entry) {
    const auto start = std::chrono::steady_clock::now();
    absl::Status status = entry.step->Run();
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    OpTime& time = *entry.time;
    time.seconds += seconds;
    time.min_seconds = time.calls++ == 0 ? seconds : std::min(time.min_seconds, seconds);
    return status;
  }

  Machine& machine_;
};

class Binder {
 public:
  Binder(Compiled& compiled, Machine& machine, std::deque<OpTime>* times)
      : compiled_(compiled), machine_(machine), times_(times), name_(*compiled.graph) {
    if (!machine.sanitize && !GivesPagesBack(machine.plan)) return;
    for (const PlannedBuffer& buffer : machine.plan.buffers) {
      if (buffer.space != PlannedBuffer::kArena) continue;
      // At the edge of a region, the bytes may be in use again by the time that the step returns.
      const Op* last = machine.plan.steps[buffer.end - 1];
      if (last->regions().empty() && !last->Is(kYield)) dead_after_[last].push_back(&buffer);
    }
  }

  absl::StatusOr<std::unique_ptr<Step>> Bind(const Block& block) {
    auto bound = std::make_unique<BlockStep>(machine_);
    for (const Op& op : block.ops()) {
      if (op.Is(kYield)) break;
      BlockStep::Entry entry{.op = &op, .dead = dead_after_.lookup(&op)};
      if (times_ && op.regions().empty() && !op.Is(kUndef))
        entry.time = &times_->emplace_back(std::string(op.type().str()), Description(op));
      absl::StatusOr<std::unique_ptr<Step>> step = BindOp(op);
      if (!step.ok()) return InContext(step.status(), name_(op));
      entry.step = *std::move(step);
      if (op.regions().empty()) {
        for (const Value* value : machine_.plan.releases.lookup(&op))
          entry.released.push_back(&machine_[*value]);
      }
      bound->entries.push_back(std::move(entry));
    }
    return bound;
  }

 private:
  absl::StatusOr<std::unique_ptr<Step>> BindOp(const Op& op) {
    if (op.regions().size() == 1) {
      OARLOCK_ASSIGN_OR_RETURN(std::unique_ptr<Step> body, Bind(*op.regions()[0]));
      return MakeRegionStep(op, machine_, std::move(body));
    }
    OARLOCK_REQUIRE(op.regions().empty() && !FindAttr(op.stored_attrs(), "sub_block"),
                    "it must have one block of its own");
    if (RunsAsBuiltin(op, !op.results().empty() && machine_.IsPooled(op.results()[0])))
      return MakeBuiltinStep(op, machine_);
    return MakeKernelStep(op, machine_, std::move(compiled_.kernels[op.id()]));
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
