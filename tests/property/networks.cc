#include "tests/property/networks.h"

#include "ir/builder.h"
#include "ir/schema.h"
#include "passes/manager.h"
#include "runtime/evaluate.h"
#include "tests/property/accuracy.h"
#include "tests/property/types.h"
#include "verify/execution.h"

namespace oarlock {
namespace {

// The pipelines of `run` see the sizes of the inputs; the others see them open, as under `opt`.
absl::StatusOr<Outcome> RunWith(const NamedPipeline& pipeline, const Graph& graph,
                                std::span<const NamedTensor> inputs) {
  const auto optimize = [&](Graph& each) {
    return PassManager(each, {.evaluate = EvaluateOp}).Run(pipeline.name);
  };
  std::unique_ptr<Graph> copy = Clone(graph);
  if (pipeline.goal == Goal::kRun)
    return RunSteps(std::move(copy), inputs, 1, {.optimize = optimize, .sanitize = true});
  OARLOCK_RETURN_IF_ERROR(optimize(*copy));
  return RunSteps(std::move(copy), inputs, 1, {.sanitize = true});
}

absl::Status CheckPipelines(const Graph& graph, std::span<const NamedTensor> inputs,
                            const Outcome& fresh, bool only_open) {
  AccuracyJudge judge(graph, inputs, fresh);
  for (const NamedPipeline& pipeline : NamedPipelines()) {
    const bool none = pipeline.name == "none";
    if (only_open && (none || pipeline.goal == Goal::kRun)) continue;
    const absl::StatusOr<Outcome> got = RunWith(pipeline, graph, inputs);
    absl::Status status = got.status();
    if (status.ok() && none) {
      const Deviation worst = CompareOutcomes(fresh, *got, graph, kSameBits);
      if (worst.beyond_rounding) status = Invalid(worst.value, " ", worst.text);
    } else if (status.ok()) {
      status = judge.Judge(*got);
    }
    OARLOCK_RETURN_IF_ERROR(InContext(status, absl::StrCat("-p ", pipeline.name)));
  }
  return absl::OkStatus();
}

// A session that has seen the `first` sizes runs others without a plan for them, and gives the same
// bits as one that starts with those.
absl::Status CheckSession(const Graph& graph, std::span<const NamedTensor> first,
                          std::span<const NamedTensor> second, const Outcome& fresh) {
  const auto is_random = [](const Op& op) { return op.effect() == Effect::kRandom; };
  if (!graph.top().yield().Inputs(kStateSlot).empty() ||
      std::ranges::any_of(graph.top().ops(), is_random))
    return absl::OkStatus();
  const auto optimize = [](Graph& each) {
    return PassManager(each, {.evaluate = EvaluateOp}).Run(DefaultRunPipeline(each));
  };
  Outcome outcomes[2];
  for (const bool warmed : {false, true}) {
    OARLOCK_ASSIGN_OR_RETURN(
        const std::unique_ptr<Session> session,
        Session::Create(Clone(graph), {.optimize = optimize, .sanitize = true, .threads = 1}));
    if (warmed) OARLOCK_RETURN_IF_ERROR(session->Run(first).status());
    OARLOCK_ASSIGN_OR_RETURN(outcomes[warmed].outputs, session->Run(second));
  }
  const Deviation worst = CompareOutcomes(outcomes[0], outcomes[1], graph, kSameBits);
  OARLOCK_REQUIRE(!worst.beyond_rounding, worst.value, " ", worst.text);
  return AccuracyJudge(graph, second, fresh).Judge(outcomes[1]);
}

}  // namespace

absl::Status CheckNetwork(const GeneratedProgram& network, uint64_t seed) {
  Graph& graph = *network.graph;
  const auto run_fresh = [&](std::span<const NamedTensor> inputs) {
    return RunSteps(Clone(graph), inputs, 1, {.fresh_memory = true});
  };
  OARLOCK_ASSIGN_OR_RETURN(const Outcome fresh, run_fresh(network.inputs));
  OARLOCK_RETURN_IF_ERROR(CheckPipelines(graph, network.inputs, fresh, false));

  Dice dice(~seed);
  const std::vector<NamedTensor> resized = Resized(graph, network.inputs, dice);
  const auto dims = [](const NamedTensor& input) { return input.tensor.dims(); };
  if (!std::ranges::equal(resized, network.inputs, {}, dims, dims)) {
    // At other sizes the network may well be invalid.
    const absl::StatusOr<Outcome> other = run_fresh(resized);
    if (other.ok()) {
      OARLOCK_RETURN_IF_ERROR(InContext(CheckPipelines(graph, resized, *other, true), "resized"));
      OARLOCK_RETURN_IF_ERROR(
          InContext(CheckSession(graph, network.inputs, resized, *other), "in one session"));
    }
    OARLOCK_RETURN_IF_ERROR(InContext(CheckTypes(graph, resized, other.ok()), "resized"));
  }
  return CheckTypes(graph, network.inputs, /*runs=*/true);
}

}  // namespace oarlock
