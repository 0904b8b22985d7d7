// Pipelines, as strings: "dce,cse,prune{inputs=a,b;outputs=c}".
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/pass.h"

namespace oarlock {

struct PipelineStep {
  std::optional<double> MaxError() const;  // Nothing unless the pass is lossy.

  const Pass* pass = nullptr;
  AttrList options;  // With the defaults.
  Goal goal = Goal::kUnstated;
  std::string text;  // Parses to this step.
};
using Pipeline = std::vector<PipelineStep>;

// Named pipelines are expanded.
absl::StatusOr<Pipeline> ParsePipeline(std::string_view text);

struct NamedPipeline {
  std::string_view name;
  std::string_view summary;
  Goal goal;
  std::vector<std::string_view> steps;
};
std::span<const NamedPipeline> NamedPipelines();

// The name of the pipeline that `run` and `plan` apply to this program unless told otherwise.
std::string_view DefaultRunPipeline(const Graph& graph);

}  // namespace oarlock
