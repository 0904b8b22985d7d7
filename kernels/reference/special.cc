#include "kernels/reference/special.h"

#include <cmath>
#include <numbers>

#include "unsupported/Eigen/SpecialFunctions"

namespace oarlock::reference {

double ErfInv(double x) {
  // The normal quantile is accurate in its lower tail; near the middle a step of Newton's restores
  // the digits that 1 - |x| loses.
  const double size = std::abs(x);
  double y = -Eigen::numext::ndtri((1 - size) / 2) / std::numbers::sqrt2;
  if (size < 0.5) y -= (std::erf(y) - size) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi);
  return std::copysign(y, x);
}

double Polygamma(double order, double x) { return Eigen::numext::polygamma(order, x); }
double ScaledBessel0(double x) { return Eigen::numext::bessel_i0e(x); }
double ScaledBessel1(double x) { return Eigen::numext::bessel_i1e(x); }

}  // namespace oarlock::reference
