// ProgramDesc's ops read and write variables, and may write one many times. This adds such ops to
// a graph in the order of the program, and works out the SSA form: the value that each read finds,
// and what each region carries and captures.
#pragma once

#include <string_view>
#include <unordered_map>

#include "ir/rewrite/rewriter.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

namespace oarlock::pir {

class VariableWriter {
 public:
  explicit VariableWriter(Rewriter& rewriter) : rewriter_(rewriter) {}

  Block& block() const { return before->block(); }
  bool IsVisible(const Variable* variable) const;  // From that block. False for null.
  // What the variable holds where new ops go.
  Value& Latest(Variable& variable);

  Variable& NewVariable(std::string_view name, std::string_view suffix, Type type);
  // An op goes when its block is closed, if nothing reads it and all its results are removable.
  void MakeRemovable(const Variable& variable) { removable_.insert(&variable); }

  // Each operand stands for its variable. A result has the type that its home declares, or, without
  // a home, gets a removable one and the type that the shape rule gives. That rule may fail, since
  // the types that Paddle declares may be wrong.
  Op& Insert(OpSpec spec);
  void Assign(Variable& from, Variable& to);
  // As Assign, but a value that this rewrite has made for no variable is computed there instead.
  void Move(Value& value, Variable& to);
  // Unlike the Rewriter's, it keeps the ops that it leaves unread: a later op may read the
  // variable.
  void Erase(Op& op);

  // These close `body`, and insert the op that runs it.
  void InsertLoop(Variable& condition, Block& body);
  void InsertBranch(Variable& condition, Block& body);
  // Adds the feed and fetch ops and the state, and removes the variables that are left unused.
  void CloseTop(std::span<Variable* const> inputs, std::span<Variable* const> outputs);

  Op* before = nullptr;   // Where new ops go.
  std::string_view stem;  // What their results are named after.
  int role = 0;           // Their op_role.

 private:
  // One variable in one block.
  struct History {
    Value* initial = nullptr;  // An `undef` until the block is closed, if it is read unwritten.
    Value* latest = nullptr;
  };
  using Histories = llvm::MapVector<Variable*, History>;

  void InsertWithRegion(OpSpec spec, Symbol read_slot, Symbol scope_slot, Block& body);
  void Prune(Block& block);
  void ReplaceInitial(const History& history, Value& value);

  Rewriter& rewriter_;
  std::unordered_map<const Block*, Histories> open_blocks_;
  llvm::DenseSet<const Variable*> removable_;
};

}  // namespace oarlock::pir
