#include "verify/check/whole_program.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "absl/strings/str_join.h"
#include "ir/builder.h"
#include "ir/dims.h"
#include "ir/program.h"
#include "kernels/backend.h"
#include "llvm/ADT/StringMap.h"
#include "runtime/inputs/random.h"
#include "support/interrupt.h"
#include "verify/check/noise.h"
#include "verify/check/samples.h"
#include "verify/execution.h"

namespace oarlock::check {
namespace {

// In elements that runs of the old program compute. One run may pass the first, and none the
// second.
constexpr double kBudget = 1 << 24;
constexpr double kTooLarge = 0x1p32;
// Past this the reference would take minutes, so the tuned kernels stand in.
constexpr double kMostForReference = 1 << 28;
constexpr int64_t kMostRuns = 12;
// On inputs that were made up, a loop may never end.
constexpr int64_t kMostRepeatedOps = 200'000;
// A program amplifies by chance, so one element's movement is a measure for all of its tensor.
constexpr double kAboveNoise = 4;

// What a run is given.
struct Inputs {
  std::vector<NamedTensor> tensors;
  std::string name;  // Completes "for ...".
  int64_t steps = 1;
  bool has_ties = false;
  bool moderate = false;
};

// A copy that prints nothing.
std::unique_ptr<Graph> Silent(const Graph& graph) {
  std::unique_ptr<Graph> copy = Clone(graph);
  Walk(copy->top(), [&](Op& op) {
    if (!op.Is("print")) return;
    const char* never = op.attrs().Bool("is_forward") ? "BACKWARD" : "FORWARD";
    Builder(*copy).SetAttrs(op, OpSpec(op).Attr("print_phase", never).attrs);
  });
  return copy;
}

// Among those of its inputs, its weights and its arithmetic. A cast alone rounds as it is meant to.
DType CoarsestType(const Graph& graph) {
  DType coarsest = DType::kF32;
  const auto see = [&](const Value& value) {
    const DType dtype = value.type().dtype();
    if (IsFloat(dtype) && SizeOf(dtype) < SizeOf(coarsest)) coarsest = dtype;
  };
  for (const Value* argument : graph.top().arguments()) see(*argument);
  Walk(graph.top(), [&](const Op& op) {
    if (!op.Is("cast")) std::ranges::for_each(op.results(), see);
  });
  return coarsest;
}

class Comparison {
 public:
  Comparison(const Graph& before, const Graph& after, const WholeProgramOptions& options)
      : before_(Silent(before)), after_(Silent(after)), options_(options), sampler_(options.seed) {}

  absl::StatusOr<int64_t> Run() && {
    for (const Graph* graph : {before_.get(), after_.get()}) {
      const std::vector<std::string> missing = MissingKernels(*graph);
      if (!missing.empty())
        return Unsupported("there is no kernel for ", absl::StrJoin(missing, ", "));
    }
    if (options_.sizings[0].elements() > kTooLarge) return Unsupported("it is too large");
    OARLOCK_RETURN_IF_ERROR(MakeUpWeights());
    // A second step reads what the first has written.
    const bool writes = !before_->top().yield().Inputs(kStateSlot).empty();
    const int64_t steps = writes && options_.sizings[0].elements() < kBudget / 8 ? 2 : 1;
    if (!options_.inputs.empty()) {
      if (auto given = CompleteInputs(*before_, options_.inputs, options_.seed); given.ok())
        OARLOCK_RETURN_IF_ERROR(Try({*given, "the given inputs", steps}));
      spent_ += agreed_ > 0 ? options_.sizings[0].elements() : 0;
    }
    std::set<std::string> tried;
    bool varied = false;
    for (const Sizing& sizing : options_.sizings) {
      const std::string shapes = ShapesOf(sizing);
      if (!tried.insert(shapes).second || !Afford(sizing)) continue;
      const absl::StatusOr<std::vector<NamedTensor>> random = RandomFor(sizing);
      obstacle_.Update(random.status());
      if (!random.ok()) continue;
      const int64_t agreed = agreed_;
      OARLOCK_RETURN_IF_ERROR(Try({*random, "random inputs" + shapes, steps, false, true}));
      if (agreed_ == agreed || options_.smooth || std::exchange(varied, true)) continue;
      for (const Sample& sample : {kWhole, kLarge}) {
        if (Afford(sizing)) OARLOCK_RETURN_IF_ERROR(TrySample(*random, sample, shapes));
      }
    }
    if (agreed_ == 0) return Unsupported(obstacle_.ok() ? "it is too large" : obstacle_.message());
    return agreed_;
  }

 private:
  bool Afford(const Sizing& sizing) {
    if (runs_ == kMostRuns || spent_ + sizing.elements() > (agreed_ > 0 ? kBudget : kTooLarge))
      return false;
    spent_ += sizing.elements();
    ++runs_;
    return true;
  }

  static std::string ShapesOf(const Sizing& sizing) {
    std::string text;
    for (const auto& [name, dims] : sizing.inputs())
      absl::StrAppend(&text, " ", name, "=", absl::StrJoin(dims, ","));
    return text.empty() ? text : " of the shapes" + text;
  }

  absl::StatusOr<std::vector<NamedTensor>> RandomFor(const Sizing& sizing) const {
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes,
                             InputShapes(*before_, sizing.inputs()));
    return RandomInputs(*before_, shapes, options_.seed + runs_);
  }

  // For those that both lack. One that a pass has lost stays lost.
  absl::Status MakeUpWeights() {
    std::vector<const Variable*> absent;
    for (const Variable* variable : StateVariables(*before_)) {
      if (!variable->weight()) absent.push_back(variable);
    }
    double elements = 0;
    for (const Variable* variable : absent)
      elements += static_cast<double>(variable->type().size());
    if (elements > kTooLarge / 8) return Unsupported("it lacks its weights, which are too large");
    AddRandomWeights(*before_, options_.seed).IgnoreError();  // A run says which one it needs.
    for (const Variable* variable : absent) {
      Variable* twin = after_->top().Find(variable->name());
      if (twin && !twin->weight()) Builder(*after_).details(*twin).weight = variable->weight();
    }
    return absl::OkStatus();
  }

  // Integers stay as they are, since they may be indices.
  absl::Status TrySample(std::vector<NamedTensor> tensors, const Sample& sample,
                         std::string_view shapes) {
    bool changed = false;
    for (auto& [name, tensor] : tensors) {
      if (!IsFloat(tensor.dtype())) continue;
      Lod lod = std::move(tensor.lod);
      tensor = sampler_.Draw(sample, Type(tensor.dtype(), tensor.dims()));
      tensor.lod = std::move(lod);
      changed = true;
    }
    if (!changed) return absl::OkStatus();
    return Try({std::move(tensors),
                absl::StrCat("inputs ", sample.name, shapes.empty() ? "" : ",", shapes), 1,
                sample.HasTies(), sample.IsModerate()});
  }

  // kDeadlineExceeded if it runs more ops than `fuel`, which it counts down.
  absl::StatusOr<Outcome> Execute(std::unique_ptr<Graph> graph, std::span<const NamedTensor> inputs,
                                  int64_t steps, int64_t& fuel) const {
    const InterruptScope* self = nullptr;
    const auto interrupted = [&] { return --fuel < 0 || self->OuterInterrupted(); };
    const InterruptScope scope(interrupted);
    self = &scope;
    absl::StatusOr<Outcome> outcome = RunSteps(
        std::move(graph), inputs, steps,
        {.seed = options_.seed,
         .device = IsTooLargeForReference(options_) ? Device() : ReferenceBackend().device});
    if (!outcome.ok() && fuel < 0) return absl::DeadlineExceededError("a loop does not end");
    return outcome;
  }

  int64_t Fuel(const Graph& graph, const Inputs& inputs) const {
    return inputs.steps * (kMostRepeatedOps + 4 * int64_t{graph.op_id_bound()});
  }

  // Fails only if the two differ, or for an interrupt.
  absl::Status Try(const Inputs& inputs) {
    int64_t fuel = Fuel(*before_, inputs);
    const absl::StatusOr<Outcome> want =
        Execute(Clone(*before_), inputs.tensors, inputs.steps, fuel);
    if (absl::IsDeadlineExceeded(want.status())) runs_ = kMostRuns;
    fuel = 4 * Fuel(*after_, inputs);
    const absl::StatusOr<Outcome> got =
        want.ok() ? Execute(Clone(*after_), inputs.tensors, inputs.steps, fuel) : want;
    if (absl::IsCancelled(got.status())) return got.status();
    if (want.ok() &&
        (absl::IsInvalidArgument(got.status()) || absl::IsDeadlineExceeded(got.status())))
      return absl::AbortedError(
          absl::StrCat("it fails for ", inputs.name, ": ", got.status().message()));
    obstacle_.Update(got.status());
    if (!got.ok()) return absl::OkStatus();
    OARLOCK_ASSIGN_OR_RETURN(const Deviation deviation, Judge(inputs, *want, *got));
    if (deviation.beyond_rounding)
      return absl::AbortedError(
          absl::StrCat(deviation.value, " ", deviation.text, ", for ", inputs.name));
    ++agreed_;
    return absl::OkStatus();
  }

  // Of the old program, with its inputs and weights shaken. Empty if it then fails.
  Outcome Shaken(const Inputs& inputs, uint64_t seed, double strength) const {
    // Less than its coarsest type can tell would move nothing.
    Shaker shaker(CoarsestType(*before_), seed, strength);
    const auto shake = [&](const Tensor& tensor) { return shaker.Shake(tensor); };
    std::unique_ptr<Graph> graph = Clone(*before_);
    for (Variable* variable : StateVariables(*graph))
      Builder(*graph).details(*variable).weight = shake(variable->weight());
    std::vector<NamedTensor> tensors = inputs.tensors;
    for (NamedTensor& input : tensors) input.tensor = shake(input.tensor);
    int64_t fuel = Fuel(*before_, inputs);
    return Execute(std::move(graph), tensors, inputs.steps, fuel).value_or(Outcome());
  }

  absl::StatusOr<Deviation> Judge(const Inputs& inputs, const Outcome& want, const Outcome& got) {
    const bool strict = inputs.has_ties && !options_.rounds;
    const auto find = [](const Outcome& outcome, std::string_view name) {
      const Tensor output = FindTensor(outcome.outputs, name);
      return output ? output : FindTensor(outcome.state, name);
    };
    llvm::StringMap<double> noise;  // The most that shaking has moved an element of each tensor.
    Outcome full;
    Outcome half;
    const auto deviate = [&](std::string_view name, const Tensor& wanted, const Tensor& found) {
      const Deviation plain = Deviate(name, wanted, found);
      if (!plain.beyond_rounding || !found || found.dtype() != wanted.dtype()) return plain;
      const std::vector<double> numbers = Numbers(wanted);
      std::vector<double> slack(std::max<size_t>(numbers.size(), 1));
      if (const Tensor shaken = find(full, name)) Widen(slack, wanted, shaken, find(half, name));
      double& most = noise[name] = std::max(noise[name], kAboveNoise * std::ranges::max(slack));
      // Where a choice has gone the other way, the distance between two integers says nothing.
      if (most > 0 && !IsFloat(RealType(wanted.dtype()))) most = kInfinity;
      if (most == kInfinity) return Deviation{std::string(name)};
      if (plain.element < 0) return plain;
      // To avoid an overflow is right.
      for (size_t i = 0; i < numbers.size(); ++i)
        slack[i] =
            std::isfinite(numbers[i]) || (inputs.moderate && !options_.rounds) ? most : kInfinity;
      Tolerance tolerance = RoundingOf(wanted.dtype());
      tolerance.slack = slack;
      return Deviate(name, wanted, found, tolerance);
    };
    Deviation deviation = CompareOutcomesBy(want, got, *before_, deviate);
    for (int i = 0; i < kMostShakings && deviation.beyond_rounding; ++i) {
      full = Shaken(inputs, options_.seed + i, 1);
      if (strict) half = Shaken(inputs, options_.seed + i, 0.5);
      OARLOCK_RETURN_IF_ERROR(CheckInterrupt());
      deviation = CompareOutcomesBy(want, got, *before_, deviate);
    }
    return deviation;
  }

  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  const std::unique_ptr<Graph> before_;
  const std::unique_ptr<Graph> after_;
  const WholeProgramOptions& options_;
  Sampler sampler_;
  absl::Status obstacle_;  // The first reason why a run was of no use.
  double spent_ = 0;
  int64_t runs_ = 0;
  int64_t agreed_ = 0;
};

}  // namespace

bool IsTooLargeForReference(const WholeProgramOptions& options) {
  return options.sizings[0].elements() > kMostForReference;
}

absl::StatusOr<int64_t> CompareWholePrograms(const Graph& before, const Graph& after,
                                             const WholeProgramOptions& options) {
  return Comparison(before, after, options).Run();
}

}  // namespace oarlock::check
