// Finds the rewrite or the in-place decision at fault, by trials.
#pragma once

#include "inspect/bisect/trial.h"

namespace oarlock::bisect {

struct Finding {
  Suspect suspect;  // Its fault is complete.
  // The rewrites after which the suspect's pass alone should fail again, the likeliest first.
  std::vector<int64_t> starts;
  bool fix_shapes = false;
  bool needs_values = false;  // The subject's own inputs show it, and others may not.
  bool in_passes = false;     // The pipeline itself fails.
};

struct Verdict {
  std::optional<Finding> finding;
  int64_t rewrites = 0;
  int64_t trials = 0;
  bool amplified = false;  // The outputs move, but only by what the model makes of rounding.
  std::vector<std::string> notes;
};

// Tries the declared shapes as `opt` does, and fixed ones as `run` does. Fails if a pass refuses.
absl::StatusOr<Verdict> Search(Subject subject);

}  // namespace oarlock::bisect
