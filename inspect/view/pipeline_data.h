// What the page knows of a pipeline: each pass, each rewrite before and after, and each remark.
#pragma once

#include "inspect/view/layouts.h"
#include "inspect/view/view.h"

namespace oarlock::view {

// Applies the pipeline to the graph, and writes an element of an array for each pass.
absl::Status ApplyAndWrite(llvm::json::OStream& json, Graph& graph, const ViewOptions& options,
                           Layouts& layouts);

}  // namespace oarlock::view
