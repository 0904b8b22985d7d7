#include "tests/property/accuracy.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "ir/program.h"
#include "llvm/ADT/STLExtras.h"
#include "ops/paddle/formula.h"
#include "tests/property/interpret.h"
#include "verify/generator/evaluate_small.h"

namespace oarlock {
namespace {

constexpr double kMultiple = 4;
// What one kernel may be off by. The functions of docs/arithmetic.md are within 6.
constexpr int kMaxUlps = 8;
// They are taken only until the result passes, which is mostly after the first few.
constexpr int kMaxSamples = 200;

double Epsilon(DType dtype) {
  return dtype == DType::kF64 ? 0x1p-52 : dtype == DType::kF32 ? 0x1p-23 : 0x1p-10;
}

uint8_t KindOf(double value) {
  return std::isfinite(value) ? 1 : std::isnan(value) ? 2 : value > 0 ? 4 : 8;
}

Tensor WithElements(const Tensor& like, DType dtype, std::span<const double> values) {
  Tensor tensor = Tensor::FromDoubles(dtype, like.dims(), values);
  tensor.lod = like.lod;
  tensor.rows = like.rows;
  return tensor;
}

// In f64 if the op has such a kernel, and otherwise in the types that the graph has.
absl::StatusOr<std::vector<Tensor>> RunWide(const Op& op, std::span<const Tensor> operands) {
  const auto run = [&](bool wide) {
    std::vector<Tensor> cast(operands.begin(), operands.end());
    for (const Use& use : op.operands()) {
      Tensor& tensor = cast[use.index()];
      if (IsFloat(tensor.dtype()))
        tensor = WithElements(tensor, wide ? DType::kF64 : use.get()->home()->type().dtype(),
                              tensor.ToDoubles());
    }
    return EvaluateIfSmall(op, cast);
  };
  const absl::StatusOr<std::vector<Tensor>> results = run(true);
  return results.ok() ? results : run(false);
}

// Runs the ops of one sample.
class Rounder {
 public:
  Rounder(Dice& dice, int ulps) : dice_(dice), ulps_(ulps) {}

  absl::StatusOr<std::vector<Tensor>> operator()(const Op& op, std::span<const Tensor> given) {
    std::vector<Tensor> operands(given.begin(), given.end());
    absl::flat_hash_set<double> read;
    for (const Use& use : op.operands()) {
      Tensor& operand = operands[use.index()];
      // The roundings inside a sum act as errors of its terms. A formula rounds only its result, so
      // x - c is exact however large c is. What other ops computed has its error already.
      const Op* source = use.get()->op();
      if ((!source || source->Is("feed")) && !elementwise::FindFormulaOp(op.type().str())) {
        Tensor& rounded = given_[use.get()];
        operand = rounded ? rounded : rounded = Round(operand, {});
      }
      for (const double value : operand.ToDoubles()) {
        if (!std::isnan(value)) read.insert(value);
      }
    }
    OARLOCK_ASSIGN_OR_RETURN(std::vector<Tensor> results, EvaluateIfSmall(op, operands));
    for (Tensor& result : results) result = Round(result, read);
    return results;
  }

 private:
  // An element that the op has only copied stays, so that a maximum still equals its operand.
  Tensor Round(const Tensor& tensor, const absl::flat_hash_set<double>& copied) {
    if (!IsFloat(tensor.dtype())) return tensor;
    std::vector<double> values = tensor.ToDoubles();
    for (double& value : values) {
      if (value == 0) {
        value = dice_.Chance(50) ? 0.0 : -0.0;  // Rewrites do not keep the sign of a zero.
      } else if (!copied.contains(value)) {
        value *= 1 + Epsilon(tensor.dtype()) * dice_.Between(-ulps_, ulps_);
      }
    }
    return WithElements(tensor, tensor.dtype(), values);
  }

  Dice& dice_;
  const int ulps_;
  std::map<const Value*, Tensor> given_;  // Inputs and weights, rounded once for all readers.
};

}  // namespace

AccuracyJudge::AccuracyJudge(const Graph& graph, std::span<const NamedTensor> inputs,
                             const Outcome& original)
    : graph_(graph), inputs_(inputs) {
  for (const std::vector<NamedTensor>* tensors : {&original.outputs, &original.state}) {
    for (const auto& [name, tensor] : *tensors)
      results_[name] = {*FindLastValue(graph, name), tensor};
  }
}

void AccuracyJudge::Observe(Result& result, const Tensor& tensor) {
  result.unstable |= !tensor || tensor.dims() != result.original.dims();
  if (result.unstable) return;
  const std::vector<double> values = tensor.ToDoubles();
  for (size_t i = 0; i < values.size(); ++i) {
    Element& element = result.elements[i];
    element.kinds |= KindOf(values[i]);
    const double error = std::abs(values[i] - element.exact);
    element.error = std::isnan(error) ? INFINITY : std::max(element.error, error);
  }
}

void AccuracyJudge::TakeExactValues() {
  const std::vector<Tensor> tensors = Interpret(graph_, inputs_, RunWide);
  for (auto& [name, result] : results_) {
    const Tensor& wide = tensors[result.value->id()];
    result.unstable = !wide || wide.dims() != result.original.dims();
    if (result.unstable) continue;
    for (const auto& [exact, original] : llvm::zip(wide.ToDoubles(), result.original.ToDoubles()))
      result.elements.push_back({std::isfinite(exact) ? exact : original});
    Observe(result, result.original);
  }
}

void AccuracyJudge::TakeSample() {
  // Small errors find the ties that large ones step over.
  Rounder rounder(dice_, samples_ % 4 == 0 ? 1 : kMaxUlps);
  const std::vector<Tensor> tensors = Interpret(graph_, inputs_, rounder);
  for (auto& [name, result] : results_) Observe(result, tensors[result.value->id()]);
}

absl::Status AccuracyJudge::Compare(const Result& result, const Tensor& got) const {
  if (result.unstable) return absl::OkStatus();
  const Tensor& original = result.original;
  OARLOCK_REQUIRE(got && got.TypeName() == original.TypeName(), "it is ",
                  got ? got.TypeName() : "gone", ", not ", original.TypeName());
  const std::vector<double> before = original.ToDoubles();
  const std::vector<double> after = got.ToDoubles();
  for (size_t i = 0; i < after.size(); ++i) {
    if (after[i] == before[i] || (std::isnan(after[i]) && std::isnan(before[i]))) continue;
    OARLOCK_REQUIRE(samples_ > 0, "it has changed");
    const Element& element = result.elements[i];
    // At the edge of overflow or of a domain, rounding alone decides what is finite.
    const bool fits = std::isfinite(after[i])
                          ? std::abs(after[i] - element.exact) <= kMultiple * element.error
                          : (element.kinds & KindOf(after[i])) != 0;
    OARLOCK_REQUIRE(fits,
                    absl::StrFormat("element %d was %.9g and becomes %.9g; it is %.9g in f64, and "
                                    "rounding explains an error of %.3g",
                                    i, before[i], after[i], element.exact, element.error));
  }
  return absl::OkStatus();
}

absl::Status AccuracyJudge::Judge(const Outcome& got) {
  for (const auto& [name, result] : results_) {
    Tensor tensor = FindTensor(got.outputs, name);
    if (!tensor) tensor = FindTensor(got.state, name);
    absl::Status status;
    while (!(status = Compare(result, tensor)).ok() && samples_ < kMaxSamples)
      samples_++ == 0 ? TakeExactValues() : TakeSample();
    OARLOCK_RETURN_IF_ERROR(InContext(status, name));
  }
  return absl::OkStatus();
}

}  // namespace oarlock
