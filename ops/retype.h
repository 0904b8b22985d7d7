// Has an op compute on another type of floats, between casts.
#pragma once

#include <vector>

#include "ir/rewrite/rewriter.h"

namespace oarlock {

// Whether the operand changes its type with the op.
bool IsRetyped(const Use& use, DType from);
// Whether the op's main result would then have the type `to`, and all else could stay as it is.
bool CanRetype(const Op& op, DType from, DType to);

// Builds that op, and returns what can replace each result of this one. A cast of an operand is
// shared with earlier readers, and one that undoes a widening is left out. `known` is an operand
// with its new form.
std::vector<Value*> Retyped(Rewriter& rewriter, Op& op, DType from, DType to,
                            std::pair<const Value*, Value*> known = {});

}  // namespace oarlock
