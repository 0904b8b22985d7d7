#include "passes/memory/schedule/schedule.h"

#include <algorithm>

#include "passes/memory/inplace.h"
#include "passes/memory/planner.h"
#include "passes/memory/schedule/order.h"

namespace oarlock {
namespace {

// Moves as few ops as it can: a longest run that is in order already stays where it is.
void Reorder(const Block& block, std::span<const int> order,
             llvm::function_ref<void(Op& op, Op& before)> move) {
  std::vector<Op*> ops;
  for (Op& op : block.ops()) ops.push_back(&op);
  std::vector<int> run_ends;  // By length: the least step that ends an increasing run.
  std::vector<int> previous(order.size());
  for (const int step : order) {
    const auto longer = std::ranges::lower_bound(run_ends, step);
    previous[step] = longer == run_ends.begin() ? -1 : *(longer - 1);
    if (longer == run_ends.end()) {
      run_ends.push_back(step);
    } else {
      *longer = step;
    }
  }
  int staying = run_ends.back();
  for (size_t i = order.size(); i-- > 0;) {
    if (order[i] == staying) {
      staying = previous[staying];
    } else {
      move(*ops[order[i]], *ops[order[i + 1]]);
    }
  }
}

absl::StatusOr<Plan> PlanOf(Graph& graph) {
  DecideSharing(graph, OpFacts::FromGraph());
  return MakePlan(graph);
}

// The order was chosen on a model, which does not know all that the analysis decides.
bool PlannerAgrees(const Graph& graph, std::span<const int> order) {
  const std::unique_ptr<Graph> copy = Clone(graph);
  const auto sizes = [&] {
    const absl::StatusOr<Plan> plan = PlanOf(*copy);
    return plan.ok() ? std::pair(plan->lower_bound_bytes, plan->arena_bytes)
                     : std::pair<int64_t, int64_t>();
  };
  const auto [old_bound, old_arena] = sizes();
  Reorder(copy->top(), order, [&](Op& op, Op& before) { Builder(*copy).Move(op, before); });
  const auto [new_bound, new_arena] = sizes();
  return new_bound <= old_bound && new_arena <= old_arena;
}

}  // namespace

void ScheduleMemory(Rewriter& rewriter) {
  const Block& top = rewriter.graph().top();
  const std::vector<int> order = schedule::FindLeanerOrder(rewriter.graph());
  if (order.empty()) return;
  rewriter.Apply("reorder", top.ops().front(), [&] {
    if (!PlannerAgrees(rewriter.graph(), order)) {
      return rewriter.Decline("the order that was found does not plan as well as the present one");
    }
    Reorder(top, order, [&](Op& op, Op& before) { rewriter.Move(op, before); });
    return true;
  });
}

}  // namespace oarlock
