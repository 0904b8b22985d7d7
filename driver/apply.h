// Applies a pipeline as `oarlock opt` and `Model.apply` do, and tells what came of it.
#pragma once

#include <limits>
#include <optional>
#include <string>

#include "converters/pir/check.h"
#include "passes/manager.h"
#include "verify/check/check.h"

namespace oarlock {

struct ApplyOptions {
  bool check = false;
  bool prove = false;  // It needs `check`.
  bool allow_unchecked = false;
  bool why_not = false;
  uint64_t seed = 0;
  std::vector<Batch> batches;  // For lossy passes, and for `check`.
  std::string stop_after;
  int64_t max_rewrites = std::numeric_limits<int64_t>::max();
  std::function<absl::Status(const PassRun&)> after_pass;

  // For `check`: a case beside the program has inputs, and the values that lowering must keep.
  std::string program_path;
  std::optional<ConversionCheck> conversion;  // From Lower.
};

// It refers to the graph, and must not outlive it.
struct ApplyReport {
  std::string Json() const;
  std::string PassTable() const;
  std::string NearMisses() const;
  std::string Checks() const;  // Empty without `check`.
  // What the check of a conversion has left open, in a sentence; empty if there was none.
  std::string ConversionCaveat() const;

  std::unique_ptr<Checker> checker;  // Null without `check`.
  std::unique_ptr<PassManager> manager;
  std::optional<ConversionCheck> conversion;
  std::string conversion_obstacle;  // Why its values were not compared; empty if they were.
};

absl::StatusOr<ApplyReport> Apply(Graph& graph, const Pipeline& pipeline,
                                  const ApplyOptions& options);

}  // namespace oarlock
