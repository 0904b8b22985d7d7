// What the page knows of a memory plan.
#pragma once

#include "inspect/view/outline.h"
#include "llvm/Support/JSON.h"
#include "runtime/compile.h"

namespace oarlock::view {

// Writes the attributes of an object. Steps and values refer to the nodes of the outline.
void WriteMemory(llvm::json::OStream& json, const Compiled& compiled, const Outline& outline);

}  // namespace oarlock::view
