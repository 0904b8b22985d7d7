// What `oarlock compare` prints.
#pragma once

#include <string>

#include "verify/precision/compare.h"

namespace oarlock {

// `graph` is the second program. With `all` the text lists every value, and otherwise the worst.
std::string ComparisonText(const ProgramComparison& comparison, const Graph& graph, bool all);
std::string ComparisonJson(const ProgramComparison& comparison, const Graph& graph);

}  // namespace oarlock
