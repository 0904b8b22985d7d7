// Finds the rewrite or the in-place decision at fault, by trials.
#pragma once

#include "inspect/bisect/trial.h"

namespace oarlock::bisect {

struct Finding {
  Suspect suspect;  // Its fault is complete.
  // The rewrites after which the suspect's pass alone should fail again, the likeliest first.
  std::vector<int64_t> starts;
  bool fix_shapes = false;
  bool needs_values = false;   // The subject's own inputs show it, and others may not.
  bool needs_outputs = false;  // It is an error of theirs, which no part of the program has.
  bool in_passes = false;      // The pipeline itself fails.
};

struct Verdict {
  std::optional<Finding> finding;
  int64_t rewrites = 0;
  int64_t trials = 0;
  bool amplified = false;  // The outputs move, but only by what the model makes of rounding.
  std::vector<std::string> notes;
  // Runs have compared the results after the first of each pair of rewrites and after the second.
  std::vector<std::pair<int64_t, int64_t>> compared;
  std::vector<std::pair<int64_t, int64_t>> edits;  // As in Trial.
  std::vector<Unjudged> unchecked;                 // If the check has found nothing wrong.
};

// Tries the declared shapes as `opt` does, and fixed ones as `run` does. Fails if a pass refuses.
absl::StatusOr<Verdict> Search(Subject subject);

// The rewrites before the verdict's finding, or all if it has none, that nothing could judge.
absl::StatusOr<std::vector<Unjudged>> FindUnjudged(Subject subject, const Verdict& verdict);

}  // namespace oarlock::bisect
