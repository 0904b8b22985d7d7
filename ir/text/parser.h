// Reads the text form (.oir), which docs/ir.md describes.
#pragma once

#include <memory>
#include <string_view>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// Gives a verified graph with inferred types. An error starts with "FILE:LINE:COLUMN: ".
absl::StatusOr<std::unique_ptr<Graph>> ParseGraph(std::string_view text, std::string_view file);

}  // namespace oarlock
