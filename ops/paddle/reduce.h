// The geometry of reductions and scans.
#pragma once

#include "ir/op_view.h"

namespace oarlock::elementwise {

struct Reduction {
  std::optional<Dims> axes;  // Rising. Nothing if they are unknown.
  Dims kept;                 // The operand's dimensions, with 1 for each reduced axis.
  Dims result;
  Dim count = 1;       // How many elements go into each result.
  bool ranked = true;  // False if the number of distinct axes is unknown.
};

// For any op of reduce.cc or its gradient, whatever it calls its attributes.
absl::StatusOr<Reduction> ReductionOf(const OpView& op);

// A shape as three dimensions: the axes before one, that one, and those after it.
struct Around {
  Dims dims() const { return {outer, length, inner}; }
  Dims kept() const { return {outer, 1, inner}; }

  Dim outer;
  Dim length;
  Dim inner;
};
// A 0-D tensor counts as 1-D.
absl::StatusOr<Around> SplitAround(const Dims& dims, int64_t axis);

}  // namespace oarlock::elementwise
