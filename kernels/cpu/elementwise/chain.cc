#include "kernels/cpu/elementwise/chain.h"

#include <algorithm>

#include "kernels/cpu/elementwise/tiled_loop.h"
#include "kernels/cpu/threads.h"

namespace oarlock::elementwise {
namespace {

using enum Step::Kind;

constexpr int64_t kTileBytes = 4 << 10;       // Several of these fit the first cache.
constexpr int64_t kLoneTileBytes = 64 << 10;  // For one step, which has nothing to keep there.
constexpr int64_t kWorkPerThread = 32 << 10;  // Elements times steps.

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Turns a chain into a TiledLoop, a phase per method.
class Compiler {
 public:
  explicit Compiler(const Chain& chain) : chain_(chain), size_(Product(chain.dims)) {
    loop_.dtype = chain.dtype;
    loop_.element_bytes = static_cast<int64_t>(SizeOf(chain.dtype));
  }

  absl::StatusOr<Kernel> Compile(KernelSetup& setup) {
    OARLOCK_REQUIRE(size_ >= 0 && chain_.dims.size() <= kMaxRank, "the shape ",
                    ToString(chain_.dims), " is too large");
    FindNeededSteps();
    OARLOCK_RETURN_IF_ERROR(MergeAxes());
    OARLOCK_RETURN_IF_ERROR(Translate());
    FindLastUses();
    ChooseDirectWrites();
    OARLOCK_RETURN_IF_ERROR(ChooseTiles());
    ShareWork(setup);
    return Kernel(std::move(loop_));
  }

 private:
  void FindNeededSteps() {
    needed_.resize(chain_.steps.size());
    for (size_t i = needed_.size(); i-- > 0;) {
      const Step& step = chain_.steps[i];
      if (step.kind == kWrite || step.kind == kReduce) needed_[i] = true;
      for (int argument : step.arguments) needed_[argument] = needed_[argument] || needed_[i];
    }
  }

  // Whether a place has its own elements along an axis of the chain.
  bool Varies(const Place& place, size_t axis) const {
    if (place.size == size_) return true;
    const size_t from_end = chain_.dims.size() - axis;
    return from_end <= place.dims.size() && place.dims[place.dims.size() - from_end] != 1;
  }

  absl::Status Check(const Step& step) const {
    const Place& place = step.place;
    OARLOCK_REQUIRE(place, "an operand is missing");
    if (!ConvertElements(place.dtype, nullptr, chain_.dtype, nullptr, 0)) {
      return Unsupported("element type ", place.dtype, " is not supported");
    }
    bool fits = place.size == size_;
    if (!fits && step.kind != kWrite && place.size == Product(place.dims)) {
      const absl::StatusOr<Dims> both = Broadcast(place.dims, chain_.dims);
      fits = both.ok() && Product(*both) == size_;
    }
    OARLOCK_REQUIRE(fits, "a tensor of ", place.size, " elements, taken as ", ToString(place.dims),
                    ", does not fit the shape ", ToString(chain_.dims));
    return absl::OkStatus();
  }

  // Neighbouring axes become one if each tensor varies along both or along neither.
  absl::Status MergeAxes() {
    std::vector<const Place*> places;
    for (size_t i = 0; i < needed_.size(); ++i) {
      const Step& step = chain_.steps[i];
      if (!needed_[i] || step.kind == kConstant || step.kind == kApply) continue;
      OARLOCK_RETURN_IF_ERROR(Check(step));
      places.push_back(&step.place);
    }
    for (size_t axis = 0; axis < chain_.dims.size() && size_ > 0; ++axis) {
      if (chain_.dims[axis] == 1) continue;
      const auto agrees = [&](const Place* place) {
        return Varies(*place, axis) == Varies(*place, first_axes_.back());
      };
      if (!first_axes_.empty() && std::ranges::all_of(places, agrees)) {
        loop_.axes.back() *= chain_.dims[axis];
      } else {
        first_axes_.push_back(axis);
        loop_.axes.push_back(chain_.dims[axis]);
      }
    }
    while (loop_.axes.size() < 2) loop_.axes.insert(loop_.axes.begin(), 1);
    return absl::OkStatus();
  }

  // Adds an instruction that varies along the axes in `mask`; bit 0 is the last axis.
  int Add(Instruction step, uint64_t mask) {
    step.uniform = mask == 0 && step.kind != kReduce;
    step.by_column = (mask & 1) != 0;
    step.by_row = (mask & 2) != 0;
    masks_.push_back(mask);
    loop_.instructions.push_back(std::move(step));
    return static_cast<int>(masks_.size()) - 1;
  }

  uint64_t FullMask() const { return (uint64_t{1} << first_axes_.size()) - 1; }

  int AddAccess(const Step& step, int argument) {
    Instruction access{.kind = step.kind, .arity = argument < 0 ? 0 : 1, .place = step.place};
    access.arguments[0] = std::max(argument, 0);
    access.element_bytes = static_cast<int64_t>(SizeOf(step.place.dtype));
    access.strides.resize(loop_.axes.size());
    uint64_t mask = 0;
    int64_t stride = 1;
    for (size_t back = 0; back < first_axes_.size(); ++back) {
      if (!Varies(step.place, first_axes_.rbegin()[back])) continue;
      mask |= uint64_t{1} << back;
      access.strides.rbegin()[back] = stride;
      stride *= loop_.axes.rbegin()[back];
    }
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

  absl::StatusOr<int> AddFormula(const Step& step, const std::vector<int>& values) {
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
    std::vector<std::pair<const Step*, int>> writes;
    for (size_t i = 0; i < needed_.size(); ++i) {
      const Step& step = chain_.steps[i];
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
            std::ranges::count(writes, value, &std::pair<const Step*, int>::second) > 0;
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
  const int64_t size_;
  TiledLoop loop_;
  std::vector<bool> needed_;        // By step of the chain.
  std::vector<size_t> first_axes_;  // The chain's axis at which each merged axis starts.
  std::vector<uint64_t> masks_;     // By instruction.
  std::vector<int> last_uses_;
};

}  // namespace

Place::Place(const Operand& operand) {
  if (!operand) return;
  kind = Kind::kOperand;
  position = operand.index;
  dtype = operand.type.dtype();
  dims = operand.type.dims();
  size = operand.type.size();
}

Place::Place(const Result& result) : Place(Operand{result.index, result.type}) {
  if (result) kind = Kind::kResult;
}

Place Place::As(Dims other) const {
  Place place = *this;
  place.dims = std::move(other);
  if (size == kDynamic) place.size = Product(place.dims);
  return place;
}

std::byte* Place::Address(const KernelArgs& args) const {
  const auto index = static_cast<int>(position);
  if (kind == Kind::kOperand) return const_cast<std::byte*>(args.In(Operand{index}));
  if (kind == Kind::kResult) return args.Out(Result{index});
  return kind == Kind::kWorkspace ? args.workspace(position) : nullptr;
}

absl::StatusOr<Kernel> CompileChain(const Chain& chain, KernelSetup& setup) {
  return Compiler(chain).Compile(setup);
}

}  // namespace oarlock::elementwise
