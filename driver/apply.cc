#include "driver/apply.h"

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
  if (options.check) {
    report.checker = std::make_unique<Checker>(
        graph, CheckOptions{.seed = options.seed,
                            .allow_unchecked = options.allow_unchecked,
                            .inputs = CaseInputs(options.program_path, graph),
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
