// The copy of a program that a view works on.
#pragma once

#include <memory>
#include <string>

#include "inspect/view/view.h"

namespace oarlock::view {

// In ProgramDesc ops. With no pipeline, a PIR op that cannot be converted stays as it is.
absl::StatusOr<std::unique_ptr<Graph>> CopyToView(const Graph& graph, const ViewOptions& options);

void Note(const ViewOptions& options, std::string note);

}  // namespace oarlock::view
