// Checks each rewrite where it happens: the ops behind the old value and those behind the new one
// are evaluated on the same random operands, with the program's own constants.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "inspect/deviation.h"
#include "ir/rewrite/rewriter.h"

namespace oarlock {

class RewriteChecker {
 public:
  explicit RewriteChecker(uint64_t seed = 0) : seed_(seed) {}

  // For RewriterOptions::before_replace. Does nothing after the first bad rewrite.
  void Check(Rewriter& rewriter, const Value& old_value, const Value& new_value);
  // kAborted, naming the first bad rewrite, once there is one.
  const absl::Status& status() const { return status_; }
  // Its number, or 0, and what it does to the value.
  uint32_t wrong_rewrite() const { return wrong_rewrite_; }
  const Deviation& deviation() const { return deviation_; }

  struct Unchecked {
    const Rewrite* rewrite;
    std::string reason;
  };
  std::vector<Unchecked> UncheckedRewrites(const Record& record) const;

 private:
  uint64_t seed_;
  absl::Status status_;
  uint32_t wrong_rewrite_ = 0;
  Deviation deviation_;
  std::map<uint32_t, std::string> obstacles_;  // By rewrite; empty if all its values were compared.
};

}  // namespace oarlock
