// What can be checked of a conversion without Paddle 3 at hand: Oarlock cannot run PIR ops, but the
// file declares the type of every value.
#pragma once

#include <cstdint>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

struct ConversionCheck {
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t weights = 0;
  int64_t results = 0;  // Of the lowered ops, those that the PIR program has a type for.
  int64_t typed = 0;    // Those of them for which a shape rule gave a type to compare.
};

// Demands the same inputs, outputs and weights, with their order, types and flags; that each
// lowered op passes its shape rule; and that the rules give the declared types. kAborted, naming
// the first difference, if not. Infers the types of `lowered` anew.
absl::StatusOr<ConversionCheck> CheckConversion(const Graph& original, Graph& lowered);

}  // namespace oarlock
