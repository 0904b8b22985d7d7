// The raw edits of a graph. They keep its links consistent and know nothing of names, flags or
// meaning, so only the Rewriter, readers of files and analyses that annotate use them.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "ir/dims/constraints.h"
#include "ir/graph.h"
#include "ir/op_spec.h"

namespace oarlock {

class Builder {
 public:
  class Checkpoint;

  explicit Builder(Graph& graph) : graph_(&graph) {}

  Graph& graph() const { return *graph_; }
  ProgramInfo& info() { return graph_->info_; }

  // Appended to Graph::blocks(). Links must not form a cycle.
  Block& AddBlock();
  void Link(Block& block, Block* parent, Block* forward);
  void SetExtra(Block& block, std::string extra) { block.extra_ = std::move(extra); }
  // Erasing an op leaves its regions in Graph::blocks(); this drops them and renumbers the rest.
  void DropErasedBlocks();

  Variable& AddVariable(Block& block, std::string_view name, const Declaration& declaration);
  // Named `stem` or `stem_N`, which no block has.
  Variable& AddFreshVariable(Block& block, std::string_view stem, const Declaration& declaration);
  Declaration& declaration(Variable& variable) { return variable.declaration_; }
  VariableDetails& details(Variable& variable);
  // Only the variable: not the attributes and kNames slots that spell its name.
  void Rename(Variable& variable, std::string_view name);
  void RemoveVariablesIf(Block& block, llvm::function_ref<bool(const Variable&)> remove);

  // In a region it goes after the last argument of its kind.
  Value& AddArgument(Block& block, ValueKind kind, Variable& home, Type type);
  void RemoveArgumentsIf(Block& block, llvm::function_ref<bool(const Value&)> remove);

  // Inserts before `before`, or at the end if that is null.
  Op& Insert(Block& block, Op* before, const OpSpec& spec);
  // Its results must have no uses.
  void Erase(Op& op);
  // Within its block.
  void Move(Op& op, Op& before);
  void SetAttrs(Op& op, const AttrList& attrs);
  void SetOrigin(Op& op, uint32_t rewrite) { op.origin_ = rewrite; }
  void SetSharing(Op& op, std::span<const Sharing> sharing);
  // Of every op; free if there is none.
  void ClearSharing();

  void SetOperand(Use& use, Value* value);
  void ReplaceAllUses(Value& old_value, Value& new_value);
  void SetType(Value& value, Type type) { value.type_ = type; }
  void SetHome(Value& value, Variable* home) { value.home_ = home; }

  // Makes a user's op the meaning of its type in this graph, also for the ops that are there.
  void Bind(const Schema& user_op);

  // A symbol for a length that depends on data, which this graph has not had from here before.
  Dim NewSymbol();
  // Keeps NewSymbol from giving those up to this one, which came from another graph.
  void ReserveSymbols(uint32_t last);

  // What the shape rules that come from bodies have given, by the op's form and operand types.
  using DerivedTypes =
      std::map<std::vector<const void*>, std::pair<std::vector<Type>, std::vector<Constraint>>>;
  DerivedTypes& derived_types();

 private:
  const Signature& Intern(Symbol type, const OpSpec& spec);
  const AttrList& Intern(const AttrList& attrs);
  void Place(Op& op, Block& block, Op* before);
  void Index(Variable& variable);
  void Unindex(const Variable& variable);

  Graph* graph_;
};

// A copy that shares only the weights.
std::unique_ptr<Graph> Clone(const Graph& graph);

}  // namespace oarlock
