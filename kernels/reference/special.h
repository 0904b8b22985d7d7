// The functions that <cmath> lacks. Eigen's headers are slow to compile, so they have one file.
#pragma once

namespace oarlock::reference {

double ErfInv(double x);
double Polygamma(double order, double x);
double ScaledBessel0(double x);
double ScaledBessel1(double x);

}  // namespace oarlock::reference
