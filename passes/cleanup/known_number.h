#pragma once

#include <optional>

#include "ir/rewrite/rewriter.h"

namespace oarlock {

// The one element of a value that a few small ops compute from constants. `value` may be null.
std::optional<int64_t> KnownNumber(Rewriter& rewriter, const Value* value);

}  // namespace oarlock
