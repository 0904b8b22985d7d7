// Judges a model's row by its baseline.
#pragma once

#include "inspect/regress/row.h"

namespace oarlock::regress {

// From kMissing on, each fails the suite.
enum Result : uint8_t { kOk, kKnownFailure, kNew, kImproved, kMissing, kRegression, kUnmeasured };
inline constexpr std::array kResultNames = {"ok",      "known_failure", "new",       "improved",
                                            "missing", "regression",    "unmeasured"};

struct Judged {
  std::string name;
  Result result = kOk;
  std::vector<std::string> details;  // A line for each failure and each change.
  Row row;
};

// `old` is null for a model that the baseline lacks, or if there is no baseline.
Judged Judge(std::string name, Row row, const Row* old, bool has_baseline);

}  // namespace oarlock::regress
