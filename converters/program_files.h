// A graph to and from a program file of any format, without the weights beside it.
#pragma once

#include <memory>
#include <string>

#include "desc/model_paths.h"
#include "ir/graph.h"
#include "support/status.h"

namespace llvm {
class raw_ostream;
}  // namespace llvm

namespace oarlock {

absl::StatusOr<std::unique_ptr<Graph>> ReadProgram(const std::string& path);

// `weight_elements` is for the text form, as in PrintOptions.
absl::Status WriteProgram(const Graph& graph, ProgramFormat format, int64_t weight_elements,
                          llvm::raw_ostream& out);

}  // namespace oarlock
