// Rules and passes that are written in Python.
#pragma once

#include <memory>
#include <vector>

#include "passes/guests.h"
#include "python/native/call.h"

namespace oarlock::python {

// Of a list of _passes.Definition. They are for GuestPasses, and need no GIL.
std::vector<Pass> ToPasses(nb::handle definitions);

}  // namespace oarlock::python
