// Computes with what a normal form has of known constants, such as the weights that a pass has
// folded into each other.
#pragma once

#include "verify/prove/algebra.h"

namespace oarlock::prove {

// NaN for a function that is not known.
double Evaluated(std::string_view function, double x);

// Whether the difference is 0 because, at every position, the constants that multiply each product
// of variables cancel to within their rounding.
bool CancelsByConstants(Algebra& algebra, const Polynomial& difference);

}  // namespace oarlock::prove
