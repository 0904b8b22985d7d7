// Compares the values of two programs, and tells which ops the error comes from.
#pragma once

#include "passes/pass.h"
#include "verify/precision/error.h"

namespace oarlock {

// Each figure is that of the worst batch, but for the count.
struct ValueError {
  const Value* value;  // Of the second program.
  int64_t depth = 0;   // The most ops on a way to it.
  double error = 0;    // Relative.
  double largest = 0;
  int64_t overflows = 0;
  // The error if the values that it is computed from are those of the first program. Nothing if
  // one of those overflows.
  std::optional<double> own_error;
  bool overflows_first = false;  // It does so even then.
};

struct ProgramComparison {
  // Those that add an error of their own, an overflow first and then the largest.
  std::vector<const ValueError*> Worst() const;

  OutputError at_output;
  std::vector<ValueError> values;  // In the order of the second program.
  int64_t unmatched = 0;           // Its values that have no counterpart.
  int64_t batches = 0;
};

// It refers to `b`, and must not outlive it.
absl::StatusOr<ProgramComparison> ComparePrograms(const Graph& a, const Graph& b,
                                                  const Measuring& measuring);

}  // namespace oarlock
