// Rules and passes that are written in Python.
#pragma once

#include <span>
#include <vector>

#include "passes/guests.h"
#include "python/native/store.h"

namespace oarlock::python {

// A pattern for each of a list of _records.Part, the whole expression last. `store` resolves those
// that are values, and `source` those that stand for parts of a rule's pattern.
std::vector<Pattern> ToPatterns(nb::handle parts, const Store* store = nullptr,
                                std::span<const Pattern> source = {});

// Of a list of _records.Definition. They are for GuestPasses, and need no GIL.
std::vector<Pass> ToPasses(nb::handle definitions);

}  // namespace oarlock::python
