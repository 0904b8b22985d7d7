// The many ways in which programs spell a little arithmetic.
#pragma once

#include <optional>

#include "ir/match/pattern.h"

namespace oarlock::m {

// Frameworks print constants such as sqrt(2) to seven digits. A larger difference would be several
// times the rounding error of the ops that it stands in.
inline constexpr double kPrinted = 4e-7;

Pattern F32();                                                // Any f32 tensor.
Pattern Affine(const Pattern& x, double scale, double bias);  // As one `scale` op.
Pattern Times(const Pattern& x, double factor);
Pattern Plus(const Pattern& x, double term);
Pattern Power(const Pattern& x, double exponent);
Pattern Mul(const Pattern& a, const Pattern& b);

}  // namespace oarlock::m

namespace oarlock {

// The dimensions of one operand of an elementwise op, padded with ones to the rank of the other;
// nothing if it has the higher rank, or a rank is unknown.
std::optional<Dims> AlignedDims(const Op& op, const Value& operand, const Value& other);

}  // namespace oarlock
