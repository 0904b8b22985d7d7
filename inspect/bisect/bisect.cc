#include "inspect/bisect/bisect.h"

#include <cmath>

#include "converters/model_weights.h"
#include "inspect/bisect/reproducer.h"
#include "inspect/bisect/shrink.h"
#include "inspect/process/child.h"
#include "ir/program.h"
#include "verify/case.h"

namespace oarlock {
namespace {

using bisect::Finding;
using bisect::Subject;

// Passes rightly take longer on a larger program.
constexpr double kOpsPerTimeout = 20000;

// Returns whether it did. It works in a child, since it handles what a faulty pass has made.
absl::StatusOr<bool> WriteShrunk(const Subject& subject, const Finding& finding,
                                 BisectOptions options) {
  const auto job = [&](Parent&) {
    absl::StatusOr<std::optional<bisect::Shrunk>> shrunk = bisect::Shrink(subject, finding);
    if (!shrunk.ok() || !*shrunk) return std::string();
    options.pipeline = (*shrunk)->pipeline;
    options.inputs = (*shrunk)->program.inputs;
    const Graph& graph = *(*shrunk)->program.graph;
    return std::string(bisect::WriteReproducer(graph, options, finding.suspect.fault).ok() ? "done"
                                                                                           : "");
  };
  OARLOCK_ASSIGN_OR_RETURN(const ChildResult child, RunInChild(job, /*time_limit=*/0));
  return child.end == ChildResult::kReturned && !child.value.empty();
}

absl::StatusOr<std::vector<NamedTensor>> InputsFor(const Graph& graph,
                                                   const BisectOptions& options) {
  const std::vector<Value*> taken = ProgramInputs(graph);
  for (const NamedTensor& input : options.inputs) {
    OARLOCK_REQUIRE(std::ranges::count(taken, input.name, &Value::name) > 0,
                    "the program has no input ", input.name);
  }
  absl::StatusOr<std::vector<NamedTensor>> inputs =
      CompleteInputs(graph, options.inputs, options.seed);
  // A program for which none can be made up still has rewrites to examine.
  return inputs.ok() || !options.inputs.empty() ? inputs : std::vector<NamedTensor>();
}

}  // namespace

absl::StatusOr<BisectResult> Bisect(const Graph& graph, const BisectOptions& given) {
  BisectOptions options = given;
  OARLOCK_REQUIRE(options.steps >= 1, "there must be at least one step");
  OARLOCK_REQUIRE(options.timeout > 0 && std::isfinite(options.timeout),
                  "the time limit must be a number of seconds above 0");
  if (options.pipeline.empty()) options.pipeline = DefaultRunPipeline(graph);
  if (!options.output.empty()) OARLOCK_RETURN_IF_ERROR(bisect::CheckReproducerFolder(options));
  if (options.inputs.empty()) options.inputs = CaseInputs(options.program_path, graph);
  const bool has_data = !options.inputs.empty();
  OARLOCK_ASSIGN_OR_RETURN(options.inputs, InputsFor(graph, options));
  Subject subject{.graph = &graph,
                  .inputs = options.inputs,
                  .has_data = has_data,
                  .steps = options.steps,
                  .seed = options.seed,
                  .timeout = options.timeout * std::max(1.0, graph.op_id_bound() / kOpsPerTimeout)};
  OARLOCK_ASSIGN_OR_RETURN(subject.pipeline, ParsePipeline(options.pipeline));

  OARLOCK_ASSIGN_OR_RETURN(const bisect::Verdict verdict, bisect::Search(subject));
  BisectResult result{options.pipeline, verdict.rewrites, verdict.trials, verdict.notes};
  result.amplified = verdict.amplified;
  if (!AbsentWeights(graph).empty() && !HasWeights(graph))
    result.notes.push_back("the program has no weights; give some, or --random-weights");
  OARLOCK_ASSIGN_OR_RETURN(result.unjudged, bisect::FindUnjudged(subject, verdict));
  if (!verdict.finding) return result;
  if (!result.unjudged.empty()) {
    const Unjudged& first = result.unjudged[0];
    result.notes.push_back(absl::StrCat("the cause may lie earlier: rewrite ", first.number, ", ",
                                        first.pattern, " (pass ", first.pass,
                                        "), is the first that could not be judged"));
  }
  result.fault = verdict.finding->suspect.fault;
  if (options.output.empty()) return result;
  OARLOCK_ASSIGN_OR_RETURN(
      const bool shrunk,
      verdict.finding->needs_outputs ? false : WriteShrunk(subject, *verdict.finding, options));
  if (!shrunk) {
    OARLOCK_RETURN_IF_ERROR(bisect::WriteReproducer(graph, options, *result.fault));
    result.notes.push_back("the reproducer is the whole program, since no part of it fails alone");
  }
  OARLOCK_ASSIGN_OR_RETURN(result.reproducer, bisect::DescribeReproducer(options));
  return result;
}

}  // namespace oarlock
