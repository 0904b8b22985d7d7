#include "verify/precision/error.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "ir/builder.h"
#include "ir/program.h"
#include "ir/schema.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "runtime/inputs/inputs.h"
#include "support/raise.h"

namespace oarlock {
namespace {

// Runs batches of a program, and compiles it once if no run leaves a trace in the next.
class Runner {
 public:
  Runner(const Graph& graph, uint64_t seed, bool tuned)
      : graph_(graph), options_{.threads = 1, .seed = seed} {
    if (tuned) {
      options_.optimize = [](Graph& copy) {
        return PassManager(copy, {.evaluate = EvaluateOp}).Run(DefaultRunPipeline(copy));
      };
    }
    bool forgets = graph.top().yield().Inputs(kStateSlot).empty();
    Walk(graph.top(),
         [&](const Op& op) { forgets &= op.effect() != Effect::kRandom && !op.HidesAlias(); });
    if (forgets) session_ = OrRaise(Session::Create(Clone(graph), options_));
  }

  Outcome Run(const Batch& batch) {
    if (session_) return {OrRaise(session_->Run(batch))};
    return OrRaise(RunSteps(Clone(graph_), batch, 1, options_));
  }

 private:
  const Graph& graph_;
  RunOptions options_;
  std::unique_ptr<Session> session_;
};

}  // namespace

void Distance::Add(const Tensor& want, const Tensor& got) {
  const std::vector<double> wanted = Numbers(want);
  const std::vector<double> found = Numbers(got);
  if (!got || want.dims() != got.dims() || wanted.size() != found.size()) {
    squared_difference = largest = kInfiniteError;
    return;
  }
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool finite = std::isfinite(wanted[i]);
    if (finite) squared_norm += wanted[i] * wanted[i];
    if (wanted[i] == found[i] || (std::isnan(wanted[i]) && std::isnan(found[i]))) continue;
    overflows += finite && !std::isfinite(found[i]);
    const double difference =
        finite && std::isfinite(found[i]) ? std::abs(wanted[i] - found[i]) : kInfiniteError;
    squared_difference += difference * difference;
    largest = std::max(largest, difference);
  }
}

double Distance::relative() const {
  if (squared_difference == 0) return 0;
  return std::isinf(squared_difference) ? kInfiniteError
                                        : std::sqrt(squared_difference / squared_norm);
}

std::string OutputError::ToString() const {
  if (std::isinf(error)) return absl::StrCat("makes the error of ", value, " infinite");
  return absl::StrFormat("moves %s by %.3g of its norm", value, error);
}

OutputError ErrorOf(const Outcome& want, const Outcome& got, const Graph& graph) {
  OutputError worst;
  const auto consider = [&](std::string_view name, const Distance& distance) {
    if (worst.value.empty() || distance.relative() > worst.error)
      worst = {distance.relative(), std::string(name)};
  };
  for (size_t i = 0; i < want.outputs.size(); ++i) {
    const auto& [name, tensor] = want.outputs[i];
    const Tensor found = FindTensor(got.outputs, name);
    Distance distance;
    distance.Add(tensor, found || i >= got.outputs.size() ? found : got.outputs[i].tensor);
    consider(name, distance);
  }
  // An optimizer may give a step of full size for a gradient that is all but zero, so no single
  // tensor of a training step says much.
  const bool trains = HasBackwardPart(graph);
  Distance parameters;
  for (const auto& [name, tensor] : want.state) {
    const Variable* variable = graph.top().Find(name);
    const Tensor found = FindTensor(got.state, name);
    const Tensor& after = found || !variable ? found : variable->weight();
    Distance distance;
    distance.Add(tensor, after);
    if (!trains || distance.overflows > 0) consider(name, distance);
    if (trains && variable && variable->is_parameter()) parameters.Add(tensor, after);
  }
  if (trains) consider("the set of parameters", parameters);
  return worst;
}

ErrorMeter::ErrorMeter(const Graph& reference, std::span<const Batch> batches, uint64_t seed)
    : reference_(reference), seed_(seed), order_(batches.size()) {
  std::iota(order_.begin(), order_.end(), 0);
  Runner runner(reference, seed, /*tuned=*/false);
  for (const Batch& batch : batches) {
    batches_.push_back(OrRaise(FitInputs(ProgramInputs(reference), batch)));
    wanted_.push_back(runner.Run(batches_.back()));
  }
}

OutputError ErrorMeter::Measure(const Graph& graph, double enough, bool tuned) {
  Runner runner(graph, seed_, tuned);
  OutputError worst{.error = -1};
  for (const int64_t batch : order_) {
    OutputError next = ErrorOf(wanted_[batch], runner.Run(batches_[batch]), reference_);
    next.batch = batch;
    if (next.error > worst.error) worst = std::move(next);
    if (worst.error > enough) break;
  }
  const auto found = std::ranges::find(order_, worst.batch);
  std::rotate(order_.begin(), found, found + 1);
  return worst;
}

}  // namespace oarlock
