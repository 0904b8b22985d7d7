// Primitives in terms of simpler ones, for the targets that lack them. `x` is the operand X.
#pragma once

#include "ops/prim/prim.h"

namespace oarlock {

Term PadByConcat(const OpTerms& op, Term x);
Term WindowByReduce(const OpTerms& op, Term x);

// Of a gather or a scatter: X as a matrix, and which of its rows are picked.
struct PickedRows {
  PickedRows(const OpTerms& op, Term x);

  Term matrix;
  Term rows;
  Shape shape;  // Of what is picked.
};

}  // namespace oarlock
