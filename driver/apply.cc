#include "driver/apply.h"

#include "driver/progress.h"
#include "runtime/evaluate.h"
#include "verify/case.h"

namespace oarlock {

absl::StatusOr<ApplyReport> Apply(Graph& graph, const Pipeline& pipeline,
                                  const ApplyOptions& options) {
  ApplyReport report{.conversion = options.conversion};
  if (options.conversion) {
    const absl::Status values = CheckConvertedValues(options.program_path);
    if (absl::IsAborted(values)) return values;
    report.conversion_obstacle = values.message();
  }
  OARLOCK_RETURN_IF_ERROR(VerifyGradientsFor(graph, pipeline));
  ManagerOptions managing{
      .evaluate = EvaluateOp, .stop_after = options.stop_after, .after_pass = options.after_pass};
  managing.record.limit = std::min<int64_t>(options.max_rewrites, managing.record.limit);
  managing.record.keep_remarks = options.why_not;
  managing.measuring = {options.batches, options.seed, ProgressBars()};
  if (options.check) {
    std::vector<Batch> batches = options.batches;
    if (Batch given = batches.empty() ? CaseInputs(options.program_path, graph) : Batch();
        !given.empty())
      batches.push_back(std::move(given));
    report.checker =
        std::make_unique<Checker>(graph, CheckOptions{.seed = options.seed,
                                                      .allow_unchecked = options.allow_unchecked,
                                                      .batches = std::move(batches),
                                                      .prove = options.prove});
    managing = report.checker->Watch(std::move(managing));
  }
  report.manager = std::make_unique<PassManager>(graph, std::move(managing));
  const absl::Status ran = report.manager->Run(pipeline);
  OARLOCK_RETURN_IF_ERROR(options.check ? report.checker->Finish(ran, report.manager->record())
                                        : ran);
  return report;
}

}  // namespace oarlock
