// Compares a value with its replacement, on operands of many sizes and values.
#pragma once

#include "verify/check/cone.h"
#include "verify/check/sizing.h"

namespace oarlock::check {

// What the comparisons of one pipeline share.
struct Context {
  std::vector<Sizing> sizings;
  llvm::DenseSet<uint64_t> passed;  // Operands::Likeness of those that have passed every sample.
  double negligible = 0;            // As in CheckOptions.
  bool quick = false;
};

struct Verdict {
  // kAborted if the two differ, and another error if they cannot be compared.
  absl::Status status;
  double error = 0;           // With kAborted.
  bool hands_on_nan = false;  // As Judge has it.
};

Verdict Compare(const Cone& cone, Context& context, uint64_t seed);

}  // namespace oarlock::check
