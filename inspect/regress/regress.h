// Runs a pipeline over a suite of models, and compares with a baseline; docs/regressions.md has the
// checks and the format. There are three parts, so that the second can run anywhere:
//
//   job = PrepareRegress(options);                    // Lists the models.
//   rows[i] = MeasureModel(job.tasks[i]);             // Text in and text out.
//   report = FinishRegress(job, rows);                // Compares, and writes the files.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/status.h"

namespace oarlock {

struct RegressOptions {
  std::string suite;
  std::string pipeline;  // If empty, the baseline's, or else the one that `run` applies.
  std::string baseline;  // If empty, SUITE/baseline.json, which need not exist.
  std::string junit;
  std::string shard;  // "2/4"
  bool update = false;
  bool random_weights = false;  // For the models that have none.
  double timeout = 300;         // Seconds for one model.
  bool check = false;           // Also evaluates each rewrite, as `opt --check` does.
  bool allow_unchecked = false;
  bool prove = false;  // It implies `check`.
};

struct RegressJob {
  RegressOptions options;            // With the defaults filled in.
  std::vector<std::string> names;    // Of this shard's models, sorted.
  std::vector<std::string> tasks;    // One for each, as JSON. Its paths are absolute.
  std::vector<std::string> missing;  // The baseline's models that the suite lacks.
};

// Fails at once for a bad pipeline, shard or baseline, and for a suite without models.
absl::StatusOr<RegressJob> PrepareRegress(RegressOptions options);

// Measures in a child process (inspect/process/child.h), and gives the row as JSON. A bad model, a
// crash and a hang are rows too. Threads may call it at the same time.
absl::StatusOr<std::string> MeasureModel(const std::string& task);

// A row for each task, `jobs` at a time. `progress` gets the number that are done.
using MeasureProgress = std::function<void(int64_t done)>;
absl::StatusOr<std::vector<std::string>> MeasureModels(std::span<const std::string> tasks,
                                                       int64_t jobs,
                                                       const MeasureProgress& progress = {});

// What `regress --scheduler ADDRESS` calls in place of MeasureModels. Empty unless a host sets it.
// It hands over each row as it comes, so that those are kept if the cluster then fails.
using RemoteMeasure =
    std::function<absl::Status(const std::string& address, std::span<const std::string> tasks,
                               const std::function<void(size_t task, std::string row)>& done)>;
RemoteMeasure& RemoteMeasureHook();

struct RegressReport {
  int64_t regressions = 0;  // The command exits with 1 if there is one. With `update`, none.
  // Neither holds a time, so equal results give equal text.
  std::string table;
  std::string json;
};

// `rows` are those of job.tasks, in order; one is empty if it was not measured. Writes the JUnit
// file and the baseline, if asked to.
absl::StatusOr<RegressReport> FinishRegress(const RegressJob& job,
                                            std::span<const std::string> rows);

}  // namespace oarlock
