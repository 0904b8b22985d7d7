#include "kernels/cpu/elementwise/compile.h"

#include <algorithm>

#include "kernels/cpu/elementwise/tiled_loop.h"
#include "support/threads.h"

namespace oarlock::elementwise {
namespace {

using enum ChainStep::Kind;

constexpr int64_t kTileBytes = 4 << 10;       // Several of these fit the first cache.
constexpr int64_t kLoneTileBytes = 64 << 10;  // For one step, which has nothing to keep there.
constexpr int64_t kWorkPerThread = 16 << 10;  // Elements times steps.

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Turns a chain into a TiledLoop, a phase per method.
class Compiler {
 public:
  Compiler(const Chain& chain, const ChainLoop& shape)
      : chain_(chain), shape_(shape), size_(shape.size), needed_(shape.needed) {
    loop_.dtype = chain.dtype;
    loop_.element_bytes = static_cast<int64_t>(SizeOf(chain.dtype));
    loop_.axes = shape.axes;
    while (loop_.axes.size() < 2) loop_.axes.insert(loop_.axes.begin(), 1);
  }

  absl::StatusOr<Kernel> Compile(KernelSetup& setup) {
    OARLOCK_RETURN_IF_ERROR(Translate());
    FindLastUses();
    ChooseDirectWrites();
    OARLOCK_RETURN_IF_ERROR(ChooseTiles());
    ShareWork(setup);
    return Kernel(std::move(loop_));
  }

 private:
  // Adds an instruction that varies along the axes in `mask`; bit 0 is the last axis.
  int Add(Instruction step, uint64_t mask) {
    step.uniform = mask == 0 && step.kind != kReduce;
    step.by_column = (mask & 1) != 0;
    step.by_row = (mask & 2) != 0;
    masks_.push_back(mask);
    loop_.instructions.push_back(std::move(step));
    return static_cast<int>(masks_.size()) - 1;
  }

  uint64_t FullMask() const { return (uint64_t{1} << shape_.axes.size()) - 1; }

  int AddAccess(const ChainStep& step, int argument) {
    Instruction access{.kind = step.kind, .arity = argument < 0 ? 0 : 1, .place = step.place};
    access.arguments[0] = std::max(argument, 0);
    access.element_bytes = static_cast<int64_t>(SizeOf(step.place.dtype));
    access.strides = shape_.StridesOf(step.place);
    uint64_t mask = 0;
    for (int64_t stride : access.strides) mask = mask << 1 | (stride != 0);
    access.strides.insert(access.strides.begin(), loop_.axes.size() - shape_.axes.size(), 0);
    if (step.kind == kReduce) {
      access.fold = step.fold;
      access.fold_loop = FindFold(chain_.dtype, step.fold);
      access.divisor = step.number;
    }
    return Add(std::move(access), mask);
  }

  int AddCopy(int value) {
    Instruction copy{.kind = kApply, .arity = 1, .arguments = {value}};
    copy.formula = FindFormula(chain_.dtype, "copy");
    copy.copies = true;
    return Add(std::move(copy), FullMask());
  }

  absl::StatusOr<int> AddFormula(const ChainStep& step, const std::vector<int>& values) {
    Instruction apply{.kind = kApply, .arity = static_cast<int>(step.arguments.size())};
    apply.formula = FindFormula(chain_.dtype, step.formula);
    if (!apply.formula) {
      return Unsupported(step.formula, " is not supported for ",
                         chain_.dtype == DType::kI64 ? "integers" : "floats");
    }
    OARLOCK_REQUIRE(apply.arity == apply.formula->arity, step.formula, " takes ",
                    apply.formula->arity, " arguments, not ", apply.arity);
    uint64_t mask = 0;
    for (int i = 0; i < apply.arity; ++i) {
      apply.arguments[i] = values[step.arguments[i]];
      mask |= masks_[apply.arguments[i]];
    }
    return Add(std::move(apply), mask);
  }

  // Writes go last, when the tile has been read. Each has a formula of its own to compute it.
  absl::Status Translate() {
    std::vector<int> values(needed_.size());
    std::vector<std::pair<const ChainStep*, int>> writes;
    for (size_t i = 0; i < needed_.size(); ++i) {
      const ChainStep& step = chain_.steps[i];
      if (!needed_[i]) continue;
      if (step.kind == kConstant) {
        Instruction constant{.kind = kConstant};
        Convert(DType::kF64, &step.number, chain_.dtype, &constant.constant, 1);
        values[i] = Add(std::move(constant), 0);
      } else if (step.kind == kRead) {
        values[i] = AddAccess(step, -1);
      } else if (step.kind == kApply) {
        OARLOCK_ASSIGN_OR_RETURN(values[i], AddFormula(step, values));
      } else {
        int value = values[step.arguments[0]];
        if (masks_[value] != FullMask()) value = AddCopy(value);
        if (step.kind == kReduce) {
          AddAccess(step, value);
          continue;
        }
        const bool taken =
            std::ranges::count(writes, value, &std::pair<const ChainStep*, int>::second) > 0;
        writes.emplace_back(
            &step, taken || loop_.instructions[value].kind != kApply ? AddCopy(value) : value);
      }
    }
    for (const auto& [step, value] : writes) AddAccess(*step, value);
    return absl::OkStatus();
  }

  void FindLastUses() {
    last_uses_.resize(masks_.size());
    for (int i = 0; i < std::ssize(masks_); ++i) {
      const Instruction& step = loop_.instructions[i];
      for (int k = 0; k < step.arity; ++k) last_uses_[step.arguments[k]] = i;
    }
  }

  void ChooseDirectWrites() {
    std::vector<Instruction>& steps = loop_.instructions;
    for (int i = 0; i < std::ssize(steps); ++i) {
      if (steps[i].kind != kWrite || steps[i].place.dtype != chain_.dtype) continue;
      const int value = steps[i].arguments[0];
      steps[value].write = i;
      for (int read = 0; read < i; ++read) {
        if (steps[read].kind == kRead && masks_[read] == FullMask() && last_uses_[read] > value) {
          steps[value].later_reads.push_back(read);
        }
      }
    }
  }

  bool NeedsScratch(const Instruction& step) const {
    if (step.uniform) return false;
    if (step.kind == kRead) return step.place.dtype != chain_.dtype;
    return step.kind == kApply && (step.write < 0 || !step.later_reads.empty());
  }

  // Numbers the tiles of scratch, reusing those whose values are dead, and returns their count.
  int AssignScratch() {
    std::vector<int> holders;
    for (int i = 0; i < std::ssize(masks_); ++i) {
      if (!NeedsScratch(loop_.instructions[i])) continue;
      auto free = std::ranges::find_if(holders, [&](int held) { return last_uses_[held] < i; });
      if (free == holders.end()) free = holders.insert(free, i);
      *free = i;
      loop_.instructions[i].scratch = free - holders.begin();
    }
    return static_cast<int>(holders.size());
  }

  int64_t CountPasses() const {
    return std::ranges::count_if(loop_.instructions, [](const Instruction& step) {
      return !step.uniform && (step.kind == kApply || step.kind == kReduce);
    });
  }

  absl::Status ChooseTiles() {
    const int slots = AssignScratch();
    int64_t bytes = slots == 0 && CountPasses() <= 1 ? kLoneTileBytes : kTileBytes;
    while (bytes * slots > kScratchBytes) bytes /= 2;
    if (bytes < kAlignment) return Unsupported(slots, " intermediates at once are too many");
    for (Instruction& step : loop_.instructions) step.scratch *= bytes;
    const int64_t elements = bytes / loop_.element_bytes;
    loop_.tile_columns = std::min(elements, loop_.axes.back());
    loop_.tile_rows = std::min(elements / loop_.tile_columns, loop_.axes.rbegin()[1]);
    return absl::OkStatus();
  }

  void ShareWork(KernelSetup& setup) {
    Dims counts = loop_.axes;
    counts.rbegin()[0] = DivideUp(counts.rbegin()[0], loop_.tile_columns);
    counts.rbegin()[1] = DivideUp(counts.rbegin()[1], loop_.tile_rows);
    const int64_t tiles = size_ == 0 ? 0 : Product(counts);
    const int64_t threads =
        std::clamp<int64_t>(size_ * CountPasses() / kWorkPerThread, 1, ThreadCount());

    // Threads that split the first axis need no totals of their own if every reduction keeps it.
    bool reduces = false;
    bool apart = counts[0] >= threads;
    for (const Instruction& step : loop_.instructions) {
      reduces |= step.kind == kReduce;
      apart &= step.kind != kReduce || step.strides[0] != 0;
    }
    loop_.batch_tiles = reduces && apart && tiles > 0 ? tiles / counts[0] : 1;
    loop_.batches = tiles / loop_.batch_tiles;
    loop_.parts = static_cast<int>(std::clamp<int64_t>(loop_.batches, 1, threads));
    loop_.total_copies = apart ? 1 : loop_.parts;
    loop_.cells.resize(loop_.parts * loop_.instructions.size());
    for (Instruction& step : loop_.instructions) {
      if (step.kind != kReduce) continue;
      step.totals =
          setup.ReserveWorkspace(step.place.size * loop_.total_copies * int64_t{sizeof(double)});
    }
  }

  const Chain& chain_;
  const ChainLoop& shape_;
  const int64_t size_;
  const std::vector<bool>& needed_;
  TiledLoop loop_;
  std::vector<uint64_t> masks_;  // By instruction.
  std::vector<int> last_uses_;
};

}  // namespace

absl::StatusOr<Kernel> CompileForCpu(std::span<const Chain> chains, bool, KernelSetup& setup) {
  std::vector<Kernel> loops;
  for (const Chain& chain : chains) {
    OARLOCK_ASSIGN_OR_RETURN(const ChainLoop shape, ChainLoop::Of(chain));
    OARLOCK_ASSIGN_OR_RETURN(loops.emplace_back(), Compiler(chain, shape).Compile(setup));
  }
  return InOrder(std::move(loops));
}

Kernel RefusingZeros(const Place& count) {
  return [count](KernelArgs& args) {
    return *count.Data<int64_t>(args) == 0 ? absl::OkStatus() : Invalid("integer division by zero");
  };
}

}  // namespace oarlock::elementwise
