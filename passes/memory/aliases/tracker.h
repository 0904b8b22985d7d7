// Follows one class of aliased variables through a program, and emits the ops that give each name
// the value that Paddle's shared memory would.
#pragma once

#include <memory>
#include <vector>

#include "ir/rewrite/rewriter.h"
#include "passes/memory/aliases/classes.h"

namespace oarlock {

class AliasTracker {
 public:
  virtual ~AliasTracker() = default;

  // Before the first op, with the top block's arguments already written.
  virtual void Start(Op&) {}
  // An argument, or the result of an ordinary op. New ops go before `next`.
  virtual void Write(Value& value, Op& next) = 0;
  // The edges of an alias op that lie in this class, with their operands up to date.
  virtual absl::Status Share(Op& op, std::span<const AliasEdge> edges) = 0;
  // What the variable holds before `op`, with that home; null if nothing is known of it.
  virtual absl::StatusOr<Value*> Read(Variable& variable, Op& op, bool data = true) = 0;

  // Whether an alias op changes values of its own, even when it only gives a local name an alias.
  virtual bool SharingIsData() const { return false; }
  // What a region that writes to the class has to carry.
  virtual std::vector<Variable*> Live() const = 0;
  virtual void Enter(Block& body) = 0;
  virtual absl::Status Leave(Op& op) = 0;
  // The persistables that the step may have changed.
  virtual absl::StatusOr<std::vector<Variable*>> Finish() = 0;
};

// For a class whose sharing is known at every op: any sizes, offsets and padding.
std::unique_ptr<AliasTracker> TrackBuffers(const AliasClass& group, Rewriter& rewriter);

// For a class of one type whose sharing depends on a branch, an iteration or an earlier step.
inline constexpr size_t kMaxConditionalNames = 16;
std::unique_ptr<AliasTracker> TrackConditions(const AliasClass& group, Rewriter& rewriter);

// Makes the op. Its result stops gradients, since none flows through shared memory.
Value& EmitTemporary(Rewriter& rewriter, Op& before, OpSpec spec);
// An `assign` to `home`, through which no gradient flows.
Value& EmitCopy(Rewriter& rewriter, Op& before, Value& source, Variable& home);

// As Describe, but not counting the ops that the pass has added.
std::string AsInFile(const Op& op);
// "share_data at op 2 cannot be made explicit: ..."
absl::Status RefuseAlias(const Op& op, std::string_view reason);

}  // namespace oarlock
