// Turns a part of an outline into a sheet.
#pragma once

#include <span>

#include "inspect/view/groups.h"
#include "inspect/view/sheet.h"

namespace oarlock::view {

// A card for each part, in their order, then stubs for the neighbours outside. The parts are in the
// order of the program, and need not touch.
Sheet Draw(const Outline& outline, std::span<const Group> parts);

}  // namespace oarlock::view
