// ONNX as a target of Legalize; docs/onnx.md describes the result.
#pragma once

#include <string>
#include <vector>

#include "desc/file_group.h"
#include "ir/infer.h"

namespace oarlock {

inline constexpr int kOldestOpset = 13;
inline constexpr int kNewestOpset = 26;
inline constexpr int kDefaultOpset = 17;

// The names in the file, by position in ProgramOutputs, and what a user should know of them.
struct OnnxExport {
  std::vector<std::string> outputs;
  std::vector<std::string> notes;
};

// `known` is what inference has found in the graph, which this uses up. The error lists the ops
// that ONNX has no way to say.
absl::StatusOr<OnnxExport> AddOnnx(Graph& graph, KnownValues known, int64_t opset,
                                   const std::string& path, FileGroup& files);

}  // namespace oarlock
