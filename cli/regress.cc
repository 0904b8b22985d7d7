#include "inspect/regress/regress.h"

#include "cli/command.h"
#include "cli/output.h"
#include "driver/progress.h"
#include "llvm/Support/Threading.h"

namespace oarlock {
namespace {

class Regress : public Command {
 public:
  void Declare(CommandLine& line) override {
    line.Positional("SUITE", options_.suite, "A folder of models or cases, at any depth");
    line.Option("-p,--pipeline", "PIPELINE", options_.pipeline,
                "Passes to apply (default: the baseline's, or else those of run)");
    line.Option("--baseline", "FILE", options_.baseline,
                "What to compare with (default: SUITE/baseline.json)");
    line.Flag("--update", options_.update, "Write these results into the baseline");
    line.Flag("--random-weights", options_.random_weights,
              "Make up the weights that a model lacks");
    line.Flag("--check", options_.check, "Also evaluate each rewrite, as opt --check does");
    line.Flag("--prove", options_.prove, "Do that, and tell which rewrites are proved");
    line.Flag("--allow-unchecked", options_.allow_unchecked,
              "With --check, accept rewrites that cannot be checked");
    line.Option("--jobs", "N", jobs_, "Models at a time (default: one per core)", 1);
    line.Option("--shard", "I/N", options_.shard, "Only every Nth model, from the Ith on");
    line.Option("--timeout", "SECONDS", options_.timeout, "For each model (default: 300)");
    line.Option("--scheduler", "ADDRESS", scheduler_, "Measure on this Dask cluster");
    line.Option("--junit", "FILE", options_.junit, "Also write JUnit XML");
    line.Flag("--json", json_, "Print JSON");
  }

  absl::Status Run() override {
    OARLOCK_REQUIRE(scheduler_.empty() || RemoteMeasureHook(),
                    "--scheduler needs Python: use the oarlock command that pip installs");
    OARLOCK_ASSIGN_OR_RETURN(const RegressJob job, PrepareRegress(options_));
    Progress progress("model", std::ssize(job.tasks));
    std::vector<std::string> rows(job.tasks.size());
    absl::Status cluster;
    if (scheduler_.empty()) {
      const MeasureProgress tell = [&](int64_t done) { progress.Update(done); };
      OARLOCK_ASSIGN_OR_RETURN(rows, MeasureModels(job.tasks, jobs_, tell));
    } else {
      int64_t done = 0;
      cluster = RemoteMeasureHook()(scheduler_, job.tasks, [&](size_t task, std::string row) {
        rows.at(task) = std::move(row);
        progress.Update(++done);
      });
      if (done == 0) OARLOCK_RETURN_IF_ERROR(cluster);
    }
    progress.Erase();
    OARLOCK_ASSIGN_OR_RETURN(const RegressReport report, FinishRegress(job, rows));
    if (options_.junit != "-") Print(json_ ? report.json : report.table);
    OARLOCK_RETURN_IF_ERROR(cluster);
    return report.regressions > 0 ? absl::AbortedError("") : absl::OkStatus();
  }

 private:
  RegressOptions options_;
  int64_t jobs_ = llvm::hardware_concurrency().compute_thread_count();
  std::string scheduler_;
  bool json_ = false;
};

OARLOCK_COMMAND(Regress, "regress", "Runs a pipeline over a suite, and compares with a baseline",
                "oarlock regress examples -p training --baseline out/baseline.json --update\n"
                "oarlock regress examples --baseline out/baseline.json --junit out/regress.xml");

}  // namespace
}  // namespace oarlock
