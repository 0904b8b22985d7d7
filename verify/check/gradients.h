// Two values may be equal and yet have other gradients, as x + stop(y - x) and y do.
#pragma once

#include "verify/check/cone.h"
#include "verify/check/sizing.h"

namespace oarlock::check {

// kAborted if the gradients that the cone's leaves get through the old and the new value differ.
// Where they cannot be computed, the whole program has to speak for them.
absl::Status CompareGradients(const Cone& cone, Sizing& sizing, uint64_t seed);

}  // namespace oarlock::check
