#pragma once

#include "verify/generator/generator.h"

namespace oarlock {

// Its inferred types must hold, its plan must give the bits of fresh memory, and every named
// pipeline must keep its results. `seed` chooses the other sizes at which it is tried.
absl::Status CheckNetwork(const GeneratedProgram& network, uint64_t seed);

}  // namespace oarlock
