// What the page knows of one graph: its sheets, ops and values.
#pragma once

#include "inspect/view/layouts.h"
#include "inspect/view/outline.h"

namespace oarlock::view {

// Writes the attributes of an object.
void WriteGraph(llvm::json::OStream& json, const Outline& outline, Layouts& layouts);

}  // namespace oarlock::view
