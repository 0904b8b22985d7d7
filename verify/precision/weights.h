// Changes the element type of a weight, which keeps its name and its flags.
#pragma once

#include <vector>

#include "ir/rewrite/rewriter.h"

namespace oarlock::precision {

// The ops that read a constant f32 weight, also in regions. Empty if the value is no such weight,
// or if a reader would not take another value in its place.
std::vector<Use*> ReadersOf(const Value& weight);

// It leaves the readers to the caller.
void StoreAs(Rewriter& rewriter, Value& weight, const Tensor& tensor);

}  // namespace oarlock::precision
