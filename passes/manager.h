// Runs pipelines. After each pass that changed something it verifies the graph and compares the
// flags of every variable; a failure of either has the code kAborted.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/pipeline.h"

namespace oarlock {

struct PassRun {
  Symbol pass;
  std::string text;  // With its options.
  // Its rewrites are those of the record from `first_rewrite`.
  size_t first_rewrite = 0;
  size_t rewrites = 0;
  int64_t ops_before = 0;
  int64_t ops_after = 0;
  int64_t weights_added = 0;
  int64_t weights_removed = 0;
  double seconds = 0;
  std::vector<std::string> notes;
};

struct ManagerOptions {
  Evaluator evaluate;  // Without one, nothing is folded.
  RecordOptions record;
  std::string stop_after;  // The first pass of this name is the last to run.
  decltype(RewriterOptions::before_replace) before_replace;
  std::function<absl::Status(const PassRun&)> after_pass;
  std::function<void(const PipelineStep&)> before_pass;
  decltype(RewriterOptions::on_attempt) on_attempt;
  Measuring measuring;
};

// Fails for a stale gradient op, unless a pass of the pipeline drops it.
absl::Status VerifyGradientsFor(const Graph& graph, const Pipeline& pipeline);

class PassManager {
 public:
  PassManager(Graph& graph, ManagerOptions options);

  // If the graph has hidden aliases, explicit-aliases runs before any other pass. So do the
  // repairs (passes/repairs) that it needs, also if it is a pass that brings the need about.
  absl::Status Run(const Pipeline& pipeline);
  absl::Status Run(std::string_view pipeline);

  const Record& record() const { return record_; }
  const std::vector<PassRun>& runs() const { return runs_; }
  std::vector<std::string> Notes() const;  // Of all passes, each after its name.
  // Why the passes have left the program alone, or empty.
  const std::string& obstacle() const { return obstacle_; }
  // Which of its own checks made Run fail.
  enum class Check : uint8_t { kNone, kVerifier, kFlags };
  Check failed_check() const { return failed_check_; }

 private:
  absl::Status Repair();
  absl::Status RunStep(const PipelineStep& step);

  Graph& graph_;
  ManagerOptions options_;
  Record record_;
  std::vector<PassRun> runs_;
  std::string obstacle_;
  Check failed_check_ = Check::kNone;
  PassContext::AnalysisCache analyses_;
};

}  // namespace oarlock
