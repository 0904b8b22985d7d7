#include "cli/pipeline_options.h"

#include <optional>

#include "passes/manager.h"
#include "runtime/budget.h"
#include "runtime/evaluate.h"
#include "support/byte_count.h"

namespace oarlock {

void PipelineOptions::Declare(CommandLine& line) {
  line.Option("-p,--pipeline", "PIPELINE", pipeline,
              "Passes to apply first (default: the best for the program)");
  line.Option("--memory-budget", "BYTES", budget,
              "Recompute activations until the arena fits, as in 512MiB");
  std::vector<std::string> names;
  for (const Backend* each : AllBackends()) names.emplace_back(each->name);
  line.Choice("--device", names, device, absl::StrCat("(default: ", device, ")"));
}

absl::StatusOr<std::function<absl::Status(Graph&)>> PipelineOptions::Optimizer(
    const Graph& graph) const {
  const std::string_view usual =
      HasBackwardPart(graph) ? backend().training_pipeline : backend().pipeline;
  OARLOCK_ASSIGN_OR_RETURN(const Pipeline steps,
                           ParsePipeline(pipeline.empty() ? usual : pipeline));
  std::optional<int64_t> bytes;
  if (!budget.empty()) {
    OARLOCK_ASSIGN_OR_RETURN(bytes, ParseByteCount(budget, "--memory-budget"));
  }
  if (steps.empty() && !bytes) return std::function<absl::Status(Graph&)>();
  return [steps, bytes, target = target()](Graph& fixed) {
    OARLOCK_RETURN_IF_ERROR(PassManager(fixed, {.evaluate = EvaluateOp}).Run(steps));
    return bytes ? FitMemoryBudget(fixed, *bytes, target) : absl::OkStatus();
  };
}

}  // namespace oarlock
