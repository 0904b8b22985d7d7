#include "runtime/budget.h"

#include "passes/manager.h"
#include "passes/memory/schedule/schedule.h"
#include "runtime/compile.h"
#include "runtime/evaluate.h"

namespace oarlock {

absl::Status FitMemoryBudget(Graph& graph, int64_t bytes, Device device) {
  OARLOCK_RETURN_IF_ERROR(PassManager(graph, {.evaluate = EvaluateOp}).Run("schedule-memory"));
  OARLOCK_RETURN_IF_ERROR(InferTypes(graph, {.evaluate = EvaluateOp, .strict = true}).status());
  const auto arena = [device](std::unique_ptr<Graph> copy) -> absl::StatusOr<int64_t> {
    OARLOCK_ASSIGN_OR_RETURN(const Compiled compiled,
                             Compile(std::move(copy), {.target = {device}}));
    return compiled.plan.arena_bytes;
  };
  Record record(graph);
  Rewriter rewriter(graph, record, {.pass = "recompute", .goal = Goal::kRun});
  OARLOCK_RETURN_IF_ERROR(RecomputeToFit(rewriter, bytes, arena));
  rewriter.Finish();
  return absl::OkStatus();
}

void SaveMemoryCheaply(Graph& graph) {
  Record record(graph);
  Rewriter rewriter(graph, record, {.pass = "recompute", .goal = Goal::kRun});
  RecomputeCheaply(rewriter);
  rewriter.Finish();
}

}  // namespace oarlock
