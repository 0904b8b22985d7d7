// Turns a chain into programs for the device: one for each reduction, and one for all the writes.
// The reductions read first and write last, so every read sees what was there before.
#include "kernels/cuda/chain.h"

#include <algorithm>
#include <bit>
#include <map>

#include "kernels/cuda/launch.h"

namespace oarlock::cuda {
namespace {

using elementwise::Chain;
using elementwise::ChainLoop;
using elementwise::ChainStep;
using elementwise::Place;
using enum ChainStep::Kind;

// A reduction is split until it has this many threads, while each still has kLeastSteps quads.
constexpr int64_t kThreads = 128 << 10;
constexpr int64_t kLeastSteps = 16;
constexpr int64_t kQuadsPerLine = 8;

struct FormulaNumber {
  int number;
  int arity;
};

template <typename T>
absl::StatusOr<FormulaNumber> FindFormula(std::string_view name) {
  static const auto& numbers = *[] {
    auto* found = new std::map<std::string_view, FormulaNumber>;
    int number = 0;
    const auto add = [&]<typename Formula>(const char* own_name, Formula) {
      (*found)[own_name] = {number, kArity<Formula, typename Formulas<T>::V>};
    };
    while (Formulas<T>::With(number, add)) ++number;
    return found;
  }();
  const auto found = numbers.find(name);
  if (found != numbers.end()) return found->second;
  return Unsupported(name, " is not supported for ", std::is_integral_v<T> ? "integers" : "floats");
}

// A program, and the tensors whose addresses it gets when it runs.
template <typename T>
struct Assembled {
  Program<T> Bound(const KernelArgs& args) const {
    Program<T> bound = program;
    for (size_t i = 0; i < places.size(); ++i)
      bound.accesses[i].elements.data = places[i].Address(args);
    return bound;
  }

  // As when a gradient that passes through is computed in place.
  bool CopiesToItself(const Program<T>& bound) const {
    const Elements& from = bound.accesses[0].elements;
    const Elements& to = bound.accesses[1].elements;
    return program.length == 2 && places.size() == 2 && places[0].size == places[1].size &&
           program.instructions[0].kind == Instruction::kRead && from.data == to.data &&
           from.dtype == to.dtype;
  }

  Program<T> program{};
  std::vector<Place> places;
};

template <typename T>
class Assembler {
 public:
  Assembler(const Chain& chain, const ChainLoop& loop)
      : steps_(chain.steps), chain_(chain), loop_(loop), values_(steps_.size()) {}

  // For one reduction, or without one for the writes.
  absl::StatusOr<Assembled<T>> Run(const ChainStep* reduction) && {
    Program<T>& program = out_.program;
    if (loop_.axes.size() > kMaxChainAxes) return Unsupported("it has too many broadcast axes");
    program.rank = std::max<int>(static_cast<int>(loop_.axes.size()), 1);
    program.axes[0] = 1;
    std::ranges::reverse_copy(loop_.axes, program.axes);
    program.quads = DivideUp(program.axes[0], kLanes);
    program.result = kFirstConstant;
    Schedule(reduction);
    for (int step : order_) OARLOCK_RETURN_IF_ERROR(Emit(step));
    return std::move(out_);
  }

 private:
  static constexpr int kFirstConstant = Program<T>::kRegisters;

  // The first step that reads the same elements.
  int Original(int index) const {
    const Place& place = steps_[index].place;
    if (steps_[index].kind != kRead) return index;
    const auto same = [&](const ChainStep& step) {
      return step.kind == kRead && step.place.kind == place.kind &&
             step.place.position == place.position && step.place.offset == place.offset &&
             step.place.dims == place.dims;
    };
    return static_cast<int>(std::ranges::find_if(steps_, same) - steps_.begin());
  }

  // A read comes just before its first use, which saves registers, and the writes come last.
  void Schedule(const ChainStep* reduction) {
    const std::vector<bool> needed = NeededSteps(chain_, [&](const ChainStep& step) {
      return reduction ? &step == reduction : step.kind == kWrite;
    });
    std::vector<int> writes;
    for (int i = 0; i < std::ssize(steps_); ++i) {
      if (!needed[i] || steps_[i].arguments.empty()) continue;
      for (int argument : steps_[i].arguments) {
        if (uses_[Original(argument)]++ == 0 && steps_[argument].arguments.empty())
          order_.push_back(Original(argument));
      }
      (steps_[i].kind == kWrite ? writes : order_).push_back(i);
    }
    order_.insert(order_.end(), writes.begin(), writes.end());
  }

  absl::Status Emit(int index) {
    const ChainStep& step = steps_[index];
    Program<T>& program = out_.program;
    if (step.kind == kConstant) return AddConstant(index);
    if (step.kind == kReduce) {
      program.result = values_[Original(step.arguments[0])];
      return absl::OkStatus();
    }
    Instruction made{.arity = static_cast<uint8_t>(step.arguments.size())};
    if (step.kind == kApply) {
      OARLOCK_ASSIGN_OR_RETURN(const FormulaNumber formula, FindFormula<T>(step.formula));
      OARLOCK_REQUIRE(step.arguments.size() == formula.arity, step.formula, " takes ",
                      formula.arity, " arguments, not ", step.arguments.size());
      made.kind = Instruction::kApply;
      made.number = formula.number;
    } else {
      made.kind = step.kind == kRead ? Instruction::kRead : Instruction::kWrite;
      OARLOCK_ASSIGN_OR_RETURN(made.number, AddAccess(step.place));
    }
    for (int i = 0; i < made.arity; ++i) {
      const int source = Original(step.arguments[i]);
      made.arguments[i] = values_[source];
      if (--uses_[source] == 0 && values_[source] < kFirstConstant)
        busy_ &= ~(1U << values_[source]);
    }
    if (step.kind != kWrite) {
      made.target = values_[index] = std::countr_one(busy_);
      busy_ |= 1U << made.target;
    }
    if (made.target == kFirstConstant || program.length == Program<T>::kInstructions)
      return TooLong();
    program.instructions[program.length++] = made;
    return absl::OkStatus();
  }

  absl::Status AddConstant(int index) {
    T value;
    ConvertElements(DType::kF64, &steps_[index].number, kDTypeOf<T>, &value, 1);
    if (constants_ == Program<T>::kConstants) return TooLong();
    out_.program.constants[constants_] = value;
    values_[index] = kFirstConstant + constants_++;
    return absl::OkStatus();
  }

  absl::StatusOr<int> AddAccess(const Place& place) {
    if (out_.places.size() == Program<T>::kAccesses) return TooLong();
    Access& access = out_.program.accesses[out_.places.size()];
    access.elements.dtype = place.dtype;
    std::ranges::reverse_copy(loop_.StridesOf(place), access.strides);
    out_.places.push_back(place);
    return static_cast<int>(out_.places.size()) - 1;
  }

  static absl::Status TooLong() { return Unsupported("its chain is too long for the device"); }

  const std::vector<ChainStep>& steps_;
  const Chain& chain_;
  const ChainLoop& loop_;
  std::vector<int> order_;
  std::map<int, int> uses_;  // By step: those that are still to come.
  std::vector<int> values_;  // By step: its register or constant.
  uint32_t busy_ = 0;
  int constants_ = 0;
  Assembled<T> out_;
};

template <typename T>
class Reduction {
 public:
  Reduction(const ChainStep& step, const ChainLoop& loop, Assembled<T> code, KernelSetup& setup)
      : code_(std::move(code)), target_(step.place), divisor_(static_cast<Total<T>>(step.number)) {
    const Dims strides = loop.StridesOf(step.place);
    for (int axis = 0; axis < code_.program.rank; ++axis) {
      const bool kept = strides.empty() || strides.rbegin()[axis] != 0;
      kept_ |= uint32_t{kept} << axis;
      (kept ? kept_items_ : reduced_items_) *= code_.program.Items(axis);
    }
    const bool across = (kept_ & 1) == 0;
    const int64_t least = across ? std::min(kQuadsPerLine, reduced_items_) : 1;
    const int64_t parts =
        std::max(least, std::min(kThreads / kept_items_, reduced_items_ / kLeastSteps));
    partials_ = {nullptr, target_.size, loop.size == 0 ? 0 : parts, across, {step.fold}};
    workspace_ = setup.ReserveWorkspace(target_.size * parts * int64_t{sizeof(Total<T>)});
  }

  void Start(KernelArgs& args) const {
    Map(args.stream(),
        ReduceChain<T>{code_.Bound(args), kept_, kept_items_, reduced_items_, PartialsIn(args)},
        kept_items_ * partials_.parts);
  }

  void Finish(KernelArgs& args) const {
    const FinishReduction<Total<T>> finish{
        PartialsIn(args), divisor_, {target_.Address(args), target_.dtype}};
    Rows(args.stream(), finish, target_.size, partials_.parts / 2);
  }

 private:
  Partials<Total<T>> PartialsIn(const KernelArgs& args) const {
    Partials<Total<T>> partials = partials_;
    partials.data = args.workspace<Total<T>>(workspace_);
    return partials;
  }

  Assembled<T> code_;
  Place target_;
  Total<T> divisor_;
  uint32_t kept_ = 0;
  int64_t kept_items_ = 1;
  int64_t reduced_items_ = 1;
  Partials<Total<T>> partials_;
  int64_t workspace_;
};

template <typename T>
absl::StatusOr<Kernel> CompileFor(const Chain& chain, const ChainLoop& loop, KernelSetup& setup) {
  std::vector<Reduction<T>> reductions;
  for (const ChainStep& step : chain.steps) {
    if (step.kind != kReduce) continue;
    OARLOCK_ASSIGN_OR_RETURN(Assembled<T> code, Assembler<T>(chain, loop).Run(&step));
    reductions.emplace_back(step, loop, std::move(code), setup);
  }
  OARLOCK_ASSIGN_OR_RETURN(const Assembled<T> writes, Assembler<T>(chain, loop).Run(nullptr));
  const Program<T>& program = writes.program;
  const int64_t items = program.length == 0 ? 0 : loop.size / program.axes[0] * program.quads;
  return Kernel([reductions, writes, items](KernelArgs& args) {
    for (const Reduction<T>& reduction : reductions) reduction.Start(args);
    const MapChain<T> map{writes.Bound(args)};
    if (!writes.CopiesToItself(map.program)) Map(args.stream(), map, items);
    for (const Reduction<T>& reduction : reductions) reduction.Finish(args);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<Kernel> Compile(const Chain& chain, KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const ChainLoop loop, ChainLoop::Of(chain));
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    const Place& place = chain.steps[i].place;
    if (loop.needed[i] && place && !Elements::Holds(place.dtype))
      return Unsupported("element type ", place.dtype, " is not supported");
  }
  if (chain.dtype == DType::kF32) return CompileFor<float>(chain, loop, setup);
  if (chain.dtype == DType::kI64) return CompileFor<int64_t>(chain, loop, setup);
  return Unsupported("element type ", chain.dtype, " is not supported");
}

}  // namespace oarlock::cuda
