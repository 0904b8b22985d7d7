#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "ir/program.h"
#include "passes/memory/inplace.h"
#include "passes/memory/planner.h"
#include "passes/memory/schedule/schedule.h"
#include "passes/pass.h"
#include "support/byte_count.h"

namespace oarlock {
namespace {

absl::Status Recompute(PassContext& context) {
  std::string_view budget = context.options().String("budget");
  if (absl::ConsumeSuffix(&budget, "%")) {
    double percent = 0;
    OARLOCK_REQUIRE(absl::SimpleAtod(budget, &percent) && percent >= 0 && percent <= 100,
                    "budget: '", budget, "%' is not a share from 0% to 100%");
    RecomputeToShare(context.rewriter(), percent / 100);
    return absl::OkStatus();
  }
  OARLOCK_ASSIGN_OR_RETURN(const int64_t bytes, ParseByteCount(budget, "budget"));
  for (const Value* input : ProgramInputs(context.graph())) {
    OARLOCK_REQUIRE(input->type().IsStatic(), "the size of the input ", input->name(), " (",
                    input->type(), ") is open, so give the budget as a share, such as budget=50%");
  }
  const InferOptions options = {.evaluate = context.rewriter().evaluator()};
  return RecomputeToFit(
      context.rewriter(), bytes, [&](std::unique_ptr<Graph> graph) -> absl::StatusOr<int64_t> {
        OARLOCK_ASSIGN_OR_RETURN(const KnownValues known, InferTypes(*graph, options));
        DecideSharing(*graph, known);
        OARLOCK_ASSIGN_OR_RETURN(const Plan plan, MakePlan(*graph));
        return plan.arena_bytes;
      });
}

}  // namespace

OARLOCK_PASSES {
  DefinePass("schedule-memory", "Reorders ops so that fewer bytes are alive at once")
      .KeepsGradients()
      .Run([](PassContext& context) {
        ScheduleMemory(context.rewriter());
        return absl::OkStatus();
      });
  DefinePass("recompute", "Drops activations, and computes them again in the backward part")
      .KeepsGradients()
      .Option("budget", "0%", "The arena to fit: a size, or a share of the present one")
      .Run(Recompute);
}

}  // namespace oarlock
