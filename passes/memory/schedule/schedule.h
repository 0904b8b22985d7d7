// The two rewrites that lower a program's peak. They change no result.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "ir/rewrite/rewriter.h"

namespace oarlock {

// Reorders ops, within what data, names and effects allow. Never raises the peak.
void ScheduleMemory(Rewriter& rewriter);

// The arena that a graph needs. It is given a copy.
using ArenaMeasure = std::function<absl::StatusOr<int64_t>(std::unique_ptr<Graph>)>;

// Drops early values and computes them again where they are next read, until the arena is within
// the budget. If it cannot be, nothing changes, and the error states the least that was reached.
absl::Status RecomputeToFit(Rewriter& rewriter, int64_t budget, const ArenaMeasure& measure);

// The same for a share of the present peak, by estimate, which needs no exact sizes. It gets as
// near as it can, and does the same for what each loop saves for its gradient.
void RecomputeToShare(Rewriter& rewriter, double share);

// Lowers a large peak as far as some 3% more time allows.
void RecomputeCheaply(Rewriter& rewriter);

}  // namespace oarlock
