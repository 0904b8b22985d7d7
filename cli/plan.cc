#include "cli/options.h"
#include "cli/output.h"
#include "cli/plan_table.h"

namespace oarlock {
namespace {

class PlanCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    inputs_.Declare(line);
    pipeline_.Declare(line);
    line.Option("--why", "VAR", options_.why,
                "Explain where this variable's values lie, in place of the summary");
    line.Option("--require-inplace", "VAR", options_.in_place,
                "Exit with 1 unless the last write of VAR shares memory");
    line.Flag("--all", options_.all, "List every buffer at the peak, and every refusal");
    line.Flag("--json", options_.json, "Print JSON");
    table_.Declare(line);
  }

  absl::Status Run() override {
    if (TablePlanner::IsTable(model_.model)) {
      OARLOCK_REQUIRE(pipeline_.budget.empty(),
                      "--memory-budget is for a model; a .csv takes --capacity");
      return table_.Run(model_.model, options_.json);
    }
    OARLOCK_RETURN_IF_ERROR(table_.CheckUnused());
    OARLOCK_ASSIGN_OR_RETURN(Model model, model_.Load());
    return InContext(Report(std::move(model.graph)), model.program_path);
  }

 private:
  absl::Status Report(std::unique_ptr<Graph> graph) {
    options_.note = model_.note;
    options_.formula = inputs_.inputs.empty() && inputs_.shapes.empty();
    OARLOCK_ASSIGN_OR_RETURN(options_.shapes, inputs_.Shapes(*graph));
    OARLOCK_ASSIGN_OR_RETURN(const PlanReport report,
                             MakePlan(std::move(graph), pipeline_, options_));
    PrintText(report.text);
    return report.verdict;
  }

  ModelOptions model_;
  InputOptions inputs_;
  PipelineOptions pipeline_;
  TablePlanner table_;
  PlanOptions options_;
};

OARLOCK_COMMAND(PlanCommand, "plan",
                "Shows the memory that a run needs, and what could not be done in place",
                "oarlock plan examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
