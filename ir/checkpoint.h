// A graph as it stood, to which it can be brought back. Its ops, values and variables keep their
// addresses, and those that were made since count as erased.
#pragma once

#include <vector>

#include "ir/builder.h"

namespace oarlock {

class Builder::Checkpoint {
 public:
  explicit Checkpoint(Graph& graph);

  void Restore();
  // False for a value that is newer.
  Type TypeThen(const Value& value) const {
    return value.id() < values_.size() ? values_[value.id()].type : Type();
  }

 private:
  struct BlockThen {
    Block* block;
    Op* owner;
    Block* parent;
    Block* forward;
    std::vector<Value*> arguments;
    std::vector<std::pair<Variable*, Variable>> variables;
    std::vector<std::pair<Op*, const AttrList*>> ops;
  };
  struct ValueThen {
    Type type;
    Variable* home = nullptr;
  };

  void Empty(Block& block);
  void Restore(Value& value) const;

  Builder builder_;
  ProgramInfo info_;
  std::vector<const Schema*> user_ops_;
  std::vector<BlockThen> blocks_;
  std::vector<Value*> operands_;   // Of all ops, in order.
  std::vector<ValueThen> values_;  // By id.
  std::vector<std::pair<VariableDetails*, VariableDetails>> details_;
};

}  // namespace oarlock
