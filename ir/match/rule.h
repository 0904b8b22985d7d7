// Rules, and the driver that applies them until none does.
//
// Public.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/match/pattern.h"
#include "ir/rewrite/rewriter.h"

namespace oarlock {

struct Rule {
  // Returns whether it applied: `return rewriter.Replace(...)` or `return rewriter.Decline(...)`.
  using Function = std::function<bool(const Match&, Rewriter&)>;

  Rule(Symbol name, Pattern source, Function rewrite);
  // Replaces the root by `result`, which is made of ops, m::Const and parts of `source`.
  Rule(Symbol name, Pattern source, Pattern result);

  Symbol name;
  Pattern source;  // An op, a choice of ops, or several roots.
  Function rewrite;

  // Internal. Nothing if the result is computed by code.
  std::optional<Pattern> result;
};

// Tries the rules in order at each op, in the order of the program, and again wherever a rewrite
// has changed something. Rules that never come to rest are an error.
absl::Status ApplyRules(Rewriter& rewriter, std::span<const Rule> rules);

}  // namespace oarlock
