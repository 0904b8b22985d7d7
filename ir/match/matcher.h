#pragma once

#include <string>

#include "ir/match/pattern.h"
#include "ir/rewrite/rewriter.h"

namespace oarlock {

// Calls `accept` for each way in which the pattern matches at `root`, until that returns true.
bool MatchAt(const Pattern& pattern, Op& root, Rewriter& rewriter,
             llvm::function_ref<bool(const Match&)> accept);

// "3 of 4 ops matched; clip.max is 5, wanted 6". Empty if the pattern matches, or is far from it.
std::string ExplainNearMiss(const Pattern& pattern, Op& root, Rewriter& rewriter);

}  // namespace oarlock
