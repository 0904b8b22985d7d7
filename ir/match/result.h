// Builds the ops that a Pattern describes, whether C++ or Python wrote it, and whether it is the
// result of a rule, an edit or the body of a user's op.
#pragma once

#include <map>

#include "ir/emitter.h"
#include "ir/match/node.h"
#include "ir/rewrite/rewriter.h"

namespace oarlock {

// Raised where the operands at hand do not fit. A rule then declines the site, while a wrong name
// is an error everywhere.
template <typename... Parts>
[[gnu::cold]] absl::Status Misfit(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}
inline bool IsMisfit(const absl::Status& status) { return absl::IsFailedPrecondition(status); }

// A subclass says where the ops go. A part that is used twice is built once. Every method raises.
class ResultMaker {
 public:
  virtual ~ResultMaker();

  // A number takes the element type of the operand beside it, or else of `like`, which may be null.
  // With `as_like`, an op without a schema gets the type of `like` too.
  Value& Make(const Pattern& pattern, Value* like, bool as_like = false);
  Op& MakeOp(const Pattern& pattern, Value* like, bool as_like = false);

 protected:
  explicit ResultMaker(Graph& graph) : graph_(graph) {}

  virtual Value* Given(const Pattern& pattern) { return pattern.node().given; }
  // What stands for an op or a value that was made earlier, or null if it has to be made again.
  virtual Op* Reuse(Op& op) { return &op; }
  virtual Value* Reuse(Value& value) { return &value; }
  // `number` is exact. `like` may be null, and then it is of `dtype`.
  virtual Value& Number(const Tensor& number, Value* like, DType dtype);
  virtual Value& Constant(const Tensor& tensor) = 0;
  virtual Value& Weight(const Pattern::Node& node, std::span<const Value* const> sources) = 0;
  virtual Op& Emit(OpSpec spec, const AttrList& hints) = 0;

  // For Emit: adds an op with the rewriter, and tells `known` of its constant operands.
  static Op& Create(Rewriter& rewriter, Op& before, OpSpec spec, KnownValues& known);

 private:
  Value& Array(const Pattern::Node& node, Value* like);
  void AddOperands(const Pattern::Node& node, Value* like, OpSpec& spec);
  Op& Operation(const Pattern::Node& node, Value* like, bool as_like);

  Graph& graph_;
  // With its pattern, so that no other takes the address.
  std::map<const Pattern::Node*, std::pair<Pattern, Op*>> ops_;
  std::map<const Pattern::Node*, std::pair<Pattern, Value*>> arrays_;
};

// Within Rewriter::Apply: builds `result` before the root, or declines and returns null. Its parts
// that `match` has bound stand for their values. `like` is the value to be replaced.
Value* BuildResult(const Pattern& result, Rewriter& rewriter, Op& root, Value& like,
                   const Match* match = nullptr);
// The same, in place of the root's main result, or of each root of the match.
bool ReplaceByResult(const Pattern& result, Rewriter& rewriter, Op& root,
                     const Match* match = nullptr);

}  // namespace oarlock
