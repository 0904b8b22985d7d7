#include "verify/prove/search.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"
#include "runtime/evaluate.h"
#include "verify/check/samples.h"
#include "verify/deviation.h"

namespace oarlock::prove {
namespace {

using check::Sample;
using Inputs = std::vector<NamedTensor>;

constexpr double kLargestInput = 1e4;
constexpr int64_t kEnoughElements = 64;  // Of results, for each sample.

// `underflows` is set if a value on the way is so small that it has lost digits.
absl::StatusOr<std::vector<Tensor>> Run(const Graph& graph, const Inputs& inputs,
                                        bool* underflows = nullptr) {
  llvm::DenseMap<const Value*, Tensor> values;
  for (const Value* argument : graph.top().arguments()) {
    const auto given = std::ranges::find(inputs, argument->name(), &NamedTensor::name);
    values[argument] = given != inputs.end() ? given->tensor : argument->home()->weight();
  }
  std::vector<Tensor> operands;
  for (const Op& op : graph.top().ops()) {
    operands.clear();
    for (const Use& use : op.operands()) operands.push_back(values.lookup(use.get()));
    if (op.Is(kYield)) break;
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Tensor> results, EvaluateByBody(op, operands));
    for (const Value& result : op.results()) {
      const Tensor& tensor = values[&result] = results[result.index()];
      if (!underflows || !tensor || !IsFloat(tensor.dtype())) continue;
      for (const double x : Numbers(tensor))
        *underflows |= x != 0 && std::abs(x) < std::numeric_limits<float>::min();
    }
  }
  return operands;
}

class Searcher {
 public:
  Searcher(const Graph& before, const Graph& after, bool equal)
      : before_(before),
        after_(after),
        equal_(equal),
        sampler_(0, check::Neighbourhoods(Constants())) {}

  // Whole numbers go first, since they make the plainest counterexamples.
  Findings Find() && {
    for (const Sample& sample : {check::kWhole, check::kOrdinary}) Try(sample);
    for (const Sample& sample : check::kSamples) Try(sample);
    return std::move(findings_);
  }

 private:
  std::vector<double> Constants() const {
    std::vector<double> constants;
    for (const Graph* graph : {&before_, &after_}) {
      for (const Op& op : graph->top().ops()) {
        for (const Attr& attr : op.stored_attrs()) llvm::append_range(constants, attr.value.floats);
      }
    }
    return constants;
  }

  void Try(const Sample& sample) {
    const auto arguments = before_.top().arguments();
    const size_t count = std::max<size_t>(arguments.size(), 1);
    const size_t least = sample.HasSpecialOperand() ? 2 * count : 1;
    compared_ = 0;
    for (size_t draw = 0;
         !findings_.witness && (draw < least || (draw < 16 && compared_ < kEnoughElements));
         ++draw) {
      // Integers that the pattern refuses may be indices or divisors.
      for (const auto& tame : {std::optional<double>(), std::optional(0.0), std::optional(1.0)}) {
        Inputs inputs;
        for (const Value* argument : arguments) {
          const Type type = argument->type();
          const bool special = inputs.size() == draw % count;
          inputs.push_back(
              {std::string(argument->name()),
               tame && IsInteger(type.dtype())
                   ? sampler_.DrawIntegers(type, *tame, *tame + 1)
                   : sampler_.Draw(sample, type,
                                   special ? std::optional<int64_t>(draw / count) : std::nullopt)});
        }
        if (Compare(sample, inputs)) break;
      }
    }
  }

  // How far each result moves if the inputs are rounded differently.
  std::vector<double> Noise(const Graph& graph, Inputs inputs, const std::vector<Tensor>& results) {
    for (auto& [name, tensor] : inputs) {
      if (!IsFloat(tensor.dtype())) continue;
      std::vector<double> numbers = tensor.ToDoubles();
      const double step = SizeOf(tensor.dtype()) == 2 ? 0x1p-8 : 0x1p-21;
      for (double& number : numbers) number *= 1 + step * (static_cast<double>(dice_() % 5) - 2);
      tensor = Tensor::FromDoubles(tensor.dtype(), tensor.dims(), numbers);
    }
    std::vector<double> noise;
    for (const auto& [result, moved] : llvm::zip(results, Run(graph, inputs).value_or(results))) {
      double& largest = noise.emplace_back();
      for (const auto [a, b] : llvm::zip(Numbers(result), Numbers(moved)))
        largest = std::fmax(largest, std::abs(a - b));
    }
    return noise;
  }

  // False if the pattern does not take these inputs.
  bool Compare(const Sample& sample, const Inputs& inputs) {
    bool underflows = false;
    const absl::StatusOr<std::vector<Tensor>> want = Run(before_, inputs, &underflows);
    if (!want.ok()) return false;
    const absl::StatusOr<std::vector<Tensor>> got = Run(after_, inputs);
    const auto all_inputs = [&](auto test) {
      return std::ranges::all_of(inputs, [&](const NamedTensor& input) {
        return !IsFloat(input.tensor.dtype()) || std::ranges::all_of(Numbers(input.tensor), test);
      });
    };
    const bool finite = all_inputs([](double x) { return std::isfinite(x); });
    const bool bounded = all_inputs([](double x) { return std::abs(x) <= kLargestInput; });
    const auto refute = [&](std::string text) { findings_.witness = {inputs, std::move(text)}; };
    if (!got.ok()) {
      if (bounded && absl::IsInvalidArgument(got.status()))
        refute(absl::StrCat("the replacement fails: ", got.status().message()));
      return true;
    }
    for (size_t root = 0; root < want->size() && !findings_.witness; ++root) {
      const Tensor& a = (*want)[root];
      const Tensor& b = (*got)[root];
      if (a.TypeName() != b.TypeName()) {
        if (bounded)
          refute(absl::StrCat("the result was ", a.TypeName(), " and becomes ", b.TypeName()));
        continue;
      }
      compared_ += a.size();
      const std::vector<double> old_numbers = Numbers(a);
      const std::vector<double> new_numbers = Numbers(b);
      const double share = SizeOf(a.dtype()) == 2 ? 0.05 : 1e-4;
      std::optional<double> slack;
      for (size_t i = 0; i < old_numbers.size() && !findings_.witness; ++i) {
        const double x = old_numbers[i];
        const double y = new_numbers[i];
        bool wrong = IsInteger(a.dtype()) ? a.ToInts()[i] != b.ToInts()[i] : x != y;
        if (!wrong || (std::isnan(x) && std::isnan(y))) continue;
        if (!finite) {
          if (!std::isfinite(x) || !std::isfinite(y))
            findings_.hazards.insert("it treats NaN or infinity in its inputs differently");
          continue;
        }
        if (!std::isfinite(x)) {
          if (bounded)
            findings_.hazards.insert(
                "it gives another result where the pattern gives NaN or infinity");
          continue;
        }
        if (!bounded) {
          if (!std::isfinite(y))
            findings_.hazards.insert("past 1e4, it may overflow where the pattern does not");
          continue;
        }
        if (std::isfinite(y) && IsFloat(a.dtype())) {
          // What is left of a cancellation says nothing, however it compares with 0.
          const double usual = share * (std::abs(x) + RootMeanSquare(old_numbers) + 0.01);
          if (std::abs(x - y) <= usual || underflows) continue;
          // Moving a tie would hide what it is there to show.
          if (!slack)
            slack = sample.HasTies() ? share
                                     : 8 * (Noise(before_, inputs, *want)[root] +
                                            Noise(after_, inputs, *got)[root]) +
                                           1e-30;
          wrong = std::abs(x - y) > usual + *slack;
          if (wrong && equal_)
            findings_.hazards.insert("rounding changes its result by more than 1e-4");
          if (!wrong || equal_) continue;
        }
        refute(absl::StrFormat("element %d was %.9g and becomes %.9g", i, x, y));
      }
    }
    return true;
  }

  const Graph& before_;
  const Graph& after_;
  const bool equal_;
  check::Sampler sampler_;
  std::minstd_rand dice_;
  int64_t compared_ = 0;
  Findings findings_;
};

}  // namespace

Findings Search(const Graph& before, const Graph& after, bool equal_over_reals) {
  return Searcher(before, after, equal_over_reals).Find();
}

}  // namespace oarlock::prove
