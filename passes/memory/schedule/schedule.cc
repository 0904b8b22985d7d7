#include "passes/memory/schedule/schedule.h"

#include <algorithm>

#include "ir/regions.h"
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

using Orders = std::vector<std::pair<const Block*, std::vector<int>>>;

// The orders were chosen on a model, which does not know all that the analysis decides.
bool PlannerAgrees(const Graph& graph, const Orders& orders) {
  const std::unique_ptr<Graph> copy = Clone(graph);
  const auto sizes = [&] {
    const absl::StatusOr<Plan> plan = PlanOf(*copy);
    return plan.ok() ? std::pair(plan->lower_bound_bytes, plan->arena_bytes)
                     : std::pair<int64_t, int64_t>();
  };
  const auto [old_bound, old_arena] = sizes();
  for (const auto& [block, order] : orders) {
    Reorder(*copy->blocks()[block->index()], order,
            [&](Op& op, Op& before) { Builder(*copy).Move(op, before); });
  }
  const auto [new_bound, new_arena] = sizes();
  return new_bound <= old_bound && new_arena <= old_arena;
}

void ScheduleBlocks(Rewriter& rewriter, std::span<Block* const> blocks) {
  Orders orders;
  for (const Block* block : blocks) {
    if (IsFused(*block) || !IsEditable(*block)) continue;
    if (std::vector<int> order = schedule::FindLeanerOrder(*block); !order.empty())
      orders.emplace_back(block, std::move(order));
  }
  if (orders.empty()) return;
  rewriter.Apply("reorder", orders.front().first->ops().front(), [&] {
    if (!PlannerAgrees(rewriter.graph(), orders)) {
      return rewriter.Decline("the order that was found does not plan as well as the present one");
    }
    for (const auto& [block, order] : orders)
      Reorder(*block, order, [&](Op& op, Op& before) { rewriter.Move(op, before); });
    return true;
  });
}

}  // namespace

// The regions are planned together, since a plan for each would take quadratic time.
void ScheduleMemory(Rewriter& rewriter) {
  ScheduleBlocks(rewriter, rewriter.graph().blocks().subspan(1));
  ScheduleBlocks(rewriter, rewriter.graph().blocks().first(1));
}

}  // namespace oarlock
