// `oarlock prove`, as docs/proofs.md describes it.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "passes/pass.h"

namespace oarlock {

struct Counterexample {
  std::unique_ptr<Graph> before;
  std::unique_ptr<Graph> after;
  std::vector<NamedTensor> inputs;
};

struct RuleVerdict {
  enum Kind : uint8_t { kProved, kRefuted, kUnknown };

  std::string_view word() const { return std::array{"proved", "refuted", "unknown"}[kind]; }

  std::string rule;
  Kind kind = kUnknown;
  std::string reason;  // For kProved, what exactly that means.
  std::set<std::string> hazards;
  Counterexample counterexample;  // For kRefuted.
  double seconds = 0;
};

// `dtype` is that of the operands whose type the pattern leaves open.
absl::StatusOr<RuleVerdict> ProveRule(const Pass& pass, const Rule& rule, DType dtype);

}  // namespace oarlock
