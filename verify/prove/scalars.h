// One element of a tensor, and the scalar primitives on such.
#pragma once

#include "verify/prove/algebra.h"

namespace oarlock::prove {

struct Scalar {
  // If it follows from sizes and positions alone. It is then exact, and `value` is not used.
  std::optional<Index> index;
  // A bool is 0 or 1. An integer is right but for multiples of its type's range.
  Polynomial value;
  // How often computing it leaves a function's domain. Only whether that is 0 counts.
  Polynomial faults;
};

// These two give the exact number.
Polynomial ValueOf(Algebra& algebra, const Scalar& x, DType dtype);
Index IndexOf(Algebra& algebra, const Scalar& x, DType dtype);
// It may be off by multiples of an integer type's range.
Polynomial RingValueOf(Algebra& algebra, const Scalar& x);

Scalar NumberAs(Algebra& algebra, double number, DType dtype);
// `test` is 0 or 1, and `untested` is 1 - test.
Scalar Choose(Algebra& algebra, const Polynomial& test, const Polynomial& untested, const Scalar& x,
              const Scalar& y);
Scalar Choose(Algebra& algebra, const Index& test, const std::function<Scalar()>& x,
              const std::function<Scalar()>& y);
Scalar Converted(Algebra& algebra, const Scalar& x, DType from, DType to);
// `name` is that of a primitive, or a relation. `dtype` is that of the operands.
Scalar Applied(Algebra& algebra, const std::string& name, DType dtype,
               const std::vector<Scalar>& operands);

}  // namespace oarlock::prove
