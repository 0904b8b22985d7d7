// Saves a model as ONNX, and checks the result in ONNX Runtime.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "converters/onnx/onnx.h"

namespace oarlock {

// Runs a file, and gives all its outputs. Only Python has a runtime.
using OnnxRunner = std::function<absl::StatusOr<std::vector<NamedTensor>>(
    const std::string& path, std::span<const NamedTensor> inputs)>;
OnnxRunner& OnnxRunnerHook();  // For the command line.

struct OnnxOptions {
  int64_t opset = kDefaultOpset;
  OnnxRunner check;  // If it is given, and a result differs, nothing is written.
  uint64_t seed = 0;
  std::string program_path;  // A case beside it has inputs.
};

bool IsNameOfOnnx(std::string_view path);

// Returns notes.
absl::StatusOr<std::vector<std::string>> SaveOnnx(const Graph& graph, const std::string& path,
                                                  const OnnxOptions& options);

}  // namespace oarlock
