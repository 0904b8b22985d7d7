#include "cli/options.h"
#include "cli/output.h"
#include "driver/compare_report.h"
#include "driver/progress.h"

namespace oarlock {
namespace {

class CompareCommand : public Command {
 public:
  void Declare(CommandLine& line) override {
    line.Positional("A", a_.model, "The program whose values count as right");
    line.Positional("B", b_.model, "The one to judge");
    data_.Declare(line, "What both run on");
    line.Require("--input");
    line.Option("--weights-a", "PATH", a_.weights, "The weights of A (default: beside it)");
    line.Option("--weights-b", "PATH", b_.weights, "The weights of B (default: beside it)");
    line.Option("--max-error", "E", max_error_, "Exit with 1 if an output's error is larger");
    line.Option("--seed", "N", a_.seed, "For random ops (default: 0)");
    line.Flag("--all", all_, "List every value, in the order of B");
    line.Flag("--json", json_, "Print JSON");
  }

  absl::Status Run() override {
    OARLOCK_REQUIRE(a_.model != "-" || b_.model != "-",
                    "only one of the programs can come from standard input");
    OARLOCK_REQUIRE(max_error_ >= 0, "--max-error takes a number from 0 up");
    OARLOCK_ASSIGN_OR_RETURN(const Model a, a_.Load());
    OARLOCK_ASSIGN_OR_RETURN(const Model b, b_.Load());
    for (const Model* model : {&a, &b})
      OARLOCK_RETURN_IF_ERROR(InContext(RequireWeights(*model->graph), model->program_path));
    OARLOCK_ASSIGN_OR_RETURN(const std::vector<Batch> batches, data_.Load(*a.graph));
    OARLOCK_ASSIGN_OR_RETURN(
        const ProgramComparison comparison,
        ComparePrograms(*a.graph, *b.graph,
                        {batches, static_cast<uint64_t>(a_.seed), ProgressBars()}));
    PrintText(json_ ? ComparisonJson(comparison, *b.graph)
                    : ComparisonText(comparison, *b.graph, all_));
    if (comparison.at_output.error <= max_error_) return absl::OkStatus();
    return absl::AbortedError(absl::StrCat(b.program_path, " ", comparison.at_output.ToString()));
  }

 private:
  ModelOptions a_;
  ModelOptions b_;
  BatchOptions data_;
  double max_error_ = kInfiniteError;
  bool all_ = false;
  bool json_ = false;
};

OARLOCK_COMMAND(CompareCommand, "compare",
                "Compares the values of two programs, and names the worst ops",
                "oarlock opt examples/gpt-tiny-train -p 'to-half{max-error=0.02}' --input "
                "examples/gpt-tiny-train -o half/model.pdmodel\n"
                "oarlock compare examples/gpt-tiny-train half --input examples/gpt-tiny-train");

}  // namespace
}  // namespace oarlock
