// The one driver of conversions. It keeps the ops that a target takes, uses the target's own rule
// where there is one, and otherwise opens the op's body, until nothing else is left.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/body.h"
#include "ir/rewrite/rewriter.h"

namespace oarlock {

// What a target's rule works with. Each call of the rule is one rewrite.
class Conversion {
 public:
  Conversion(Rewriter& rewriter, Op& op, KnownValues& known, Emitter::Insert insert = {});

  Op& op() const { return *op_; }
  Rewriter& rewriter() const { return *rewriter_; }
  Emitter& emitter() { return emitter_; }  // It builds before the op.

  // These take the op's place, and raise if they cannot. `results` are by position.
  void Replace(const Terms& results);
  void ReplaceByBody(const BodyRule& body = {});

 private:
  Rewriter* rewriter_;
  Op* op_;
  KnownValues* known_;
  Emitter emitter_;
};

struct Target {
  Symbol name;  // Of its rewrites.
  std::function<bool(const Op&)> takes;
  // Returns false, having built nothing, if it has no rule for the op. May be empty, and may raise.
  std::function<bool(Conversion&)> rule;

  // The rest may be empty. It serves a target that leaves no op as it is.
  // Whether the ops of its regions are converted, which then happens before its own turn.
  std::function<bool(const Op&)> enters;
  // How the emitter puts an op into the graph, in place of Rewriter::Create.
  Emitter::Insert insert;
  // Fits an op that cannot be converted to those around it, and returns what then stands for it.
  std::function<Op&(Conversion&)> leave;
};

struct Leftover {
  const Op* op;
  std::string reason;
};

// Returns the ops that it could not convert. `known` is what inference found in the graph.
absl::StatusOr<std::vector<Leftover>> Legalize(Rewriter& rewriter, const Target& target,
                                               KnownValues known);

// An error that lists them by type, after `heading`, unless there are none.
absl::Status RefuseLeftovers(std::span<const Leftover> leftovers, std::string_view heading);

}  // namespace oarlock
