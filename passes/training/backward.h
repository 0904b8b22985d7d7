// The reverse sweep, which hands gradients from the results of each op to its operands.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/body.h"
#include "passes/training/flow.h"
#include "passes/training/writer.h"

namespace oarlock {

class Backward {
 public:
  Backward(BackwardWriter& writer, Flow& flow, std::span<Value* const> wanted);

  // A share of the value's gradient. It is dropped unless gradients flow through that value.
  void Add(Value* value, Term share);
  void Sweep(std::span<Op* const> ops);
  // After the sweep; false if there is none.
  Term WantedGradient(Value* value);

 private:
  // The sum of the shares so far, which it forgets. False if there are none.
  Term Take(Value* value);
  Term TakeOrZeros(Value* value);
  void Visit(const Op& op);
  void ThroughOp(const Op& op, const Terms& gradients);
  void ThroughBody(const Op& op, const Terms& gradients);

  // backward_control.cc
  void ThroughRegion(const Op& op, const Terms& gradients);
  void ThroughSelection(const Op& op, Term gradient);
  bool ThroughArray(const Op& op, const Terms& gradients);
  void ThroughJoin(const Op& op, Term gradient);
  Term Zeros(Value* value, Type type);
  Term AddArrays(Value* array, Term a, Term b);
  Term SmallZeros(Type type);
  Term Small(Term gradient);
  Term Widened(Term gradient, Value* value);

  BackwardWriter& writer_;
  Flow& flow_;
  llvm::DenseMap<const Value*, llvm::SmallVector<Value*, 2>> shares_;
  llvm::DenseMap<const Value*, Value*> wanted_;     // With its gradient, once that is whole.
  llvm::DenseMap<const Value*, Value*> originals_;  // Of the operands of a body that was opened.
  llvm::DenseSet<const Value*> small_;              // See backward_control.cc.
  std::vector<const Op*> visiting_;                 // Outermost first.
};

// The gradients of an op's operands by Paddle's own ops, which are quicker than what its body would
// give. All three are by position. Nothing if those ops do not give all that is `wanted`.
std::optional<Terms> PaddleGradients(const Op& op, Emitter& emitter, const Terms& gradients,
                                     const std::vector<bool>& wanted);

// Null if the type has no gradient op.
const Schema* GradientSchema(Symbol type);

// A stored sum of data_norm. Its "gradient" is no derivative, but the batch's share of that sum.
bool IsBatchStatistic(const Use& use);

}  // namespace oarlock
