// The description of an op that is yet to be made:
//
//   OpSpec("scale").In("X", x).Out("Out").Attr("scale", 2.0)
//
// Public, but for what is marked as internal.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/SmallVector.h"

namespace oarlock {

struct OpSpec {
  struct Result {
    Variable* home = nullptr;  // A Rewriter makes a fresh one if null; a Builder, @EMPTY@.
    Type type;
  };

  // Internal.
  struct Input {
    Symbol name;
    SlotKind kind = SlotKind::kStored;
    llvm::SmallVector<Value*, 2> values;
    std::vector<Symbol> names;
  };
  struct Output {
    Symbol name;
    SlotKind kind = SlotKind::kStored;
    llvm::SmallVector<Result, 1> results;
    std::vector<Symbol> names;
  };

  explicit OpSpec(Symbol type);
  // Describes an existing op, with its homes, types and regions.
  explicit OpSpec(const Op& op);
  OpSpec(const OpSpec&);
  OpSpec(OpSpec&&) noexcept;
  OpSpec& operator=(const OpSpec&);
  OpSpec& operator=(OpSpec&&) noexcept;
  ~OpSpec();

  // Each replaces the stored slot or the attribute of that name, or else appends one.
  OpSpec& In(Symbol slot, Value* value);
  OpSpec& In(Symbol slot, std::span<Value* const> values);
  OpSpec& Out(Symbol slot, Variable* home = nullptr, Type type = {});
  OpSpec& Out(Symbol slot, std::span<const Result> results);
  // Converts the value to the kind that the op's schema declares, if it does.
  OpSpec& Attr(Symbol name, AttrValue value);

  Symbol type;
  AttrList attrs;

  // Internal.
  const Schema* schema() const;     // Null for an unknown op.
  const Schema* user_op = nullptr;  // The definition, if it is a user's. The graph adopts it.
  llvm::SmallVector<Input, 3> inputs;
  llvm::SmallVector<Output, 2> outputs;
  std::vector<Block*> regions;  // The new op takes them from any op that owns them.
};

}  // namespace oarlock
