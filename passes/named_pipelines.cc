#include <algorithm>

#include "ir/program.h"
#include "ir/schema.h"
#include "passes/pipeline.h"

namespace oarlock {

std::span<const NamedPipeline> NamedPipelines() {
  static const auto& pipelines = *new std::vector<NamedPipeline>{
      {"none", "Leaves the program as it is", Goal::kUnstated, {}},
      {"training",
       "Cleans up, and keeps every weight and gradient",
       Goal::kTraining,
       {
           "dce",
           "fold-constants",
           "canonicalize",
           "cse",
           "fuse-activations",
           "fuse-layer-norm",
           "dce",
           "complete-ops",
       }},
      {"inference",
       "Folds and fuses, into ops that stock Paddle, OpenVINO and Paddle2ONNX take",
       Goal::kInference,
       {
           "upgrade",
           "dce",
           "fold-constants",
           "fold-shapes",
           "canonicalize",
           "cse",
           "fuse-activations",
           "fuse-layer-norm",
           "fuse-conv-bn",
           "fuse-matmul-weights",
           "fuse-matmul-scale",
           "dce",
           "complete-ops",
           "drop-unused",
       }},
      {"run",
       "The default of run and plan; may give ops that only Oarlock runs",
       Goal::kRun,
       {
           "inline{keep-implemented}",
           "narrow-weights",
           "inference",
           "fuse-fc",
           "fuse-attention",
           "channels-last",
           "fuse-shuffles",
           "pack-convs",
           "pack-narrow",
           "fuse-post-ops",
           "winograd",
           "canonicalize",
           "dce",
           "fuse-elementwise",
           "drop-unused",
           "schedule-memory",
       }},
      {"run-training",
       "The default of run and plan for a program with a backward part",
       Goal::kRun,
       {
           "inline{keep-implemented}",
           "training",
           "channels-last",
           "fuse-gradients{linear=false}",
           "fuse-attention-gradients",
           "fuse-batch-norm",
           "canonicalize",
           "cse",
           "fuse-elementwise",
           "merge-updates{all=false}",
           "schedule-memory",
       }},
      {"run-cuda",
       "The default of run and plan with --device cuda",
       Goal::kRun,
       {
           "inline{keep-implemented=false}",
           "inference",
           "fuse-fc",
           "fuse-attention",
           "split-heads",
           "channels-last",
           "fuse-post-ops",
           "fuse-elementwise",
           "schedule-memory",
       }},
      {"run-training-cuda",
       "The same for a program with a backward part",
       Goal::kRun,
       {
           "inline{keep-implemented=false}",
           "training",
           "fuse-gradients",
           "cse",
           "fuse-fc",
           "fuse-post-ops",
           "split-heads",
           "channels-last",
           "fuse-elementwise",
           "merge-updates",
           "schedule-memory",
       }},
  };
  return pipelines;
}

std::string_view DefaultRunPipeline(const Graph& graph) {
  return HasBackwardPart(graph) ? "run-training" : "run";
}

}  // namespace oarlock
