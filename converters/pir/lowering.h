// The state of lowering: which names hold each PIR value, and the block that is being written.
#pragma once

#include <optional>
#include <string>

#include "converters/pir/draft.h"
#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"

namespace oarlock::pir {

inline constexpr std::string_view kNoCounterpart = "no counterpart is known";

// "relu" for pd_op.relu and for pd_op.relu_; empty for an op of another dialect.
std::string_view BaseName(const Op& op);
// The operand that an op in place, such as pd_op.relu_, overwrites; or else null.
const Value* OverwrittenOperand(const Op& op);
// By a PIR op, and not only as an output of the graph.
bool IsRead(const Value& value);
// The name that a fetch, set_parameter or shadow_output op gives its operand, or else nothing.
std::string_view BoundName(const Op& op);

DraftOp CastOp(const std::string& from, DType from_type, const std::string& to, DType to_type);

class Lowering {
 public:
  explicit Lowering(const Graph& graph);

  // One for a tensor, one for each member of a list, and none for an absent operand.
  Names NamesOf(const Value* value) const;
  // Declares variables for a result, unless it is absent, and returns their names.
  Names Define(const Value& value);
  void Bind(const Value& value, Names names);
  // The same for all of an op's, one after the other.
  Names OperandNames(const Op& op) const;
  Names DefineResults(const Op& op);
  // A new variable of the current block.
  std::string Temporary(const std::string& stem, Type type);
  Type TypeOf(const std::string& name) const;
  bool IsVisible(const std::string& name) const;  // From the current block.
  bool IsNonNegative(const Value& value) const { return non_negative_.contains(value.home()); }

  void Emit(DraftOp op);
  void Assign(const std::string& from, const std::string& to);
  std::string Cast(const std::string& name, DType dtype);  // The same name if it has that type.
  // After an op in place: later readers of the operand must see what the result holds.
  void Overwrite(const Value& operand, const Value& result);

  int InNewBlock(llvm::function_ref<void()> emit);  // Returns its index.
  void EmitLoop(const std::string& condition, int body);
  void EmitBranch(const std::string& condition, int body);

  // The elements of small constants, which operands that stand for attributes are folded to.
  void SetConstant(const Value& result, AttrValue elements);
  // Its op goes if nothing reads it, unless the program names it.
  void MakeRemovable(const Value& result);
  void CopyConstant(const std::string& from, const std::string& to);
  std::optional<AttrValue> Fold(const Names& names);

  // A variable with the shape [0, shape of `name`], as the gradients of reshaping ops read.
  std::string& ShapeRecordOf(const std::string& name) { return shape_records_[name]; }
  // The operand that an einsum had before it was expanded, by its XShape.
  std::string& UnexpandedOf(const std::string& record) { return unexpanded_[record]; }
  // What a set_value has become, for its gradient.
  DraftOp& SetValueOf(const Op& op) { return set_values_[&op]; }

  Draft draft;
  int block = 0;
  int role = 0;  // The op_role of new ops.

 private:
  void Survey(const Op& op);
  // Casts the operands for which Paddle 2.6 has no kernel, and returns the cast of the result.
  std::optional<DraftOp> Widen(DraftOp& op);

  llvm::StringSet<> taken_;
  llvm::StringMap<int64_t> repeats_;  // Of the stems of temporaries.
  llvm::DenseMap<const Variable*, Names> names_;
  llvm::DenseMap<const Variable*, std::string> preferred_names_;
  llvm::DenseSet<const Variable*> overwritten_;
  llvm::DenseSet<const Variable*> non_negative_;
  llvm::StringMap<std::string> successors_;
  llvm::StringMap<AttrValue> constants_;
  llvm::StringMap<std::string> shape_records_;
  llvm::StringMap<std::string> unexpanded_;
  llvm::DenseMap<const Op*, DraftOp> set_values_;
};

// Emits what the tables have for an op without regions. The error says why there is nothing.
absl::Status LowerByTable(Lowering& lowering, const Op& op);

}  // namespace oarlock::pir
