// `assign_value` and `set_value` list their elements in one of two forms: in an attribute for each
// element type, such as `fp32_values`, or as scalars in `values`. On loading a program, Paddle
// looks at its op versions to tell which form it has, and ignores the other.
#pragma once

#include <string_view>

#include "ir/graph.h"

namespace oarlock {

// Rewrites the lists so that Paddle 2.6 and Paddle 3 both find the elements. Does nothing for an op
// of another type.
void FitListedValues(std::string_view type, const ProgramInfo& program, AttrList& attrs);

}  // namespace oarlock
