#include <algorithm>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/pipeline_options.h"
#include "cli/plan_report.h"
#include "cli/plan_table.h"
#include "kernels/backend.h"
#include "runtime/compile.h"

namespace oarlock {
namespace {

class PlanCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    model_.Declare(line);
    inputs_.Declare(line);
    pipeline_.Declare(line);
    line.Option("--why", "VAR", why_,
                "Explain where this variable's values lie, in place of the summary");
    line.Option("--require-inplace", "VAR", required_,
                "Exit with 1 unless the last write of VAR shares memory");
    line.Flag("--all", all_, "List every buffer at the peak, and every refusal");
    line.Flag("--json", json_, "Print JSON");
    table_.Declare(line);
  }

  absl::Status Run() override {
    if (TablePlanner::IsTable(model_.model)) {
      OARLOCK_REQUIRE(pipeline_.budget.empty(),
                      "--memory-budget is for a model; a .csv takes --capacity");
      return table_.Run(model_.model, json_);
    }
    OARLOCK_RETURN_IF_ERROR(table_.CheckUnused());
    OARLOCK_ASSIGN_OR_RETURN(Model model, model_.Load());
    return InContext(Report(std::move(model.graph)), model.program_path);
  }

 private:
  absl::Status Report(std::unique_ptr<Graph> graph) {
    absl::StatusOr<std::unique_ptr<Stream>> stream = nullptr;
    const Backend& backend = pipeline_.backend();
    if (backend.has_own_memory()) stream = backend.open(/*tf32=*/false);
    if (!stream.ok())
      Note(absl::StrCat("the plan lacks the workspace of ", backend.libraries, ": ",
                        stream.status().message()));
    CompileOptions options{.target = {pipeline_.target(), stream.ok() ? stream->get() : nullptr}};
    OARLOCK_ASSIGN_OR_RETURN(options.optimize, pipeline_.Optimizer(*graph));
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<NamedShape> shapes, inputs_.Shapes(*graph));
    for (const auto& [input, shape] : llvm::zip_equal(ProgramInputs(*graph), shapes))
      options.input_types.emplace_back(input->name(), Type(input->type().dtype(), shape.dims));
    for (const std::vector<std::string>* names : {&why_, &required_}) {
      for (const std::string& name : *names) {
        if (ValuesNamed(*graph, name).empty()) return FindLastValue(*graph, name).status();
      }
    }
    OARLOCK_ASSIGN_OR_RETURN(Compiled compiled, Compile(std::move(graph), options));
    const PlanReport report(compiled, all_, pipeline_.target());

    std::vector<const Value*> explained;
    for (const std::string& name : why_) {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<const Value*> values, Find(*compiled.graph, name));
      explained.insert(explained.end(), values.begin(), values.end());
    }
    std::string failures;
    for (const std::string& name : required_) {
      OARLOCK_ASSIGN_OR_RETURN(const std::vector<const Value*> values, Find(*compiled.graph, name));
      if (!SharesMemory(*values.back()))
        absl::StrAppend(&failures, failures.empty() ? "" : "\n", name,
                        " has memory of its own: ", report.Why(*values.back()).sharing);
    }
    if (json_) {
      PrintJson([&](llvm::json::OStream& json) { report.Write(json, explained); });
    } else if (explained.empty()) {
      report.PrintSummary();
    } else {
      for (const Value* value : explained) report.PrintWhy(*value);
    }
    return failures.empty() ? absl::OkStatus() : absl::AbortedError(failures);
  }

  static absl::StatusOr<std::vector<const Value*>> Find(const Graph& graph,
                                                        const std::string& name) {
    std::vector<const Value*> values = ValuesNamed(graph, name);
    OARLOCK_REQUIRE(!values.empty(), "the pipeline has merged or removed ", name,
                    "; -p none plans the program as it is");
    return values;
  }

  ModelOptions model_;
  InputOptions inputs_;
  PipelineOptions pipeline_;
  TablePlanner table_;
  std::vector<std::string> why_;
  std::vector<std::string> required_;
  bool all_ = false;
  bool json_ = false;
};

OARLOCK_COMMAND(PlanCommand, "plan",
                "Shows the memory that a run needs, and what could not be done in place",
                "oarlock plan examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
