// Turns a part of an outline into a sheet.
#pragma once

#include <climits>
#include <span>

#include "inspect/view/groups.h"
#include "inspect/view/sheet.h"

namespace oarlock::view {

// A card for each part, in their order, then stubs for the neighbours outside. The parts are in the
// order of the program, and need not touch. An edge over more than `longest` nodes gets no arrow.
Sheet Draw(const Outline& outline, std::span<const Group> parts, int longest = INT_MAX);

}  // namespace oarlock::view
