#pragma once

#include <string>

#include "ir/schema.h"

namespace oarlock {

// One sentence for people, as in `oarlock ops TYPE` and Python's docstrings. Empty for a user's op.
std::string SummaryOf(const Schema& schema);

}  // namespace oarlock
