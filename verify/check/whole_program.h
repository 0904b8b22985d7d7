// Runs a program as it was and as it has become, and compares the outputs and the state. This sees
// what no single replaced value shows: an erased op, a changed weight, a new order.
#pragma once

#include <span>
#include <string>

#include "verify/check/sizing.h"

namespace oarlock::check {

struct WholeProgramOptions {
  std::span<const Sizing> sizings;      // Of `before`.
  std::span<const NamedTensor> inputs;  // Tried first, if there are any.
  uint64_t seed = 0;
  // Some rewrite computes a value in another way, so results may jump where operands are tied.
  bool rounds = false;
  bool smooth = false;  // Only random inputs, since a gradient at a kink is a matter of convention.
};

// Returns on how many sets of inputs the two agree. kAborted if they differ, and another error if
// they cannot be compared.
absl::StatusOr<int64_t> CompareWholePrograms(const Graph& before, const Graph& after,
                                             const WholeProgramOptions& options);

// Such a program is run by the CPU's own kernels.
bool IsTooLargeForReference(const WholeProgramOptions& options);

}  // namespace oarlock::check
