// A ProgramDesc in the making: ops over named variables.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/StringMap.h"
#include "support/status.h"

namespace oarlock::pir {

using Names = std::vector<std::string>;

// Slots and attributes are sorted by name, as Paddle writes them.
struct DraftOp {
  std::string type;
  std::map<std::string, Names> inputs;
  std::map<std::string, Names> outputs;
  std::map<std::string, AttrValue> attrs;
  int body = -1;  // The block of a while or a conditional_block.
};

struct DraftVariable {
  std::string name;
  int block = 0;
  Type type;  // Without a rank, it gets the type that the shape rules give.
  Flags flags;
  // It goes, with its op, unless another op reads it: a constant that went into an attribute, or a
  // part of a formula.
  bool removable = false;
};

struct DraftBlock {
  int parent = -1;
  std::vector<DraftOp> ops;
};

class Draft {
 public:
  DraftVariable& Declare(DraftVariable variable);
  DraftVariable* Find(const std::string& name) const { return by_name_.lookup(name); }

  // Adds what Paddle 2.6 would: default attributes, the slots that list what a block reads and
  // writes, and versions.
  absl::StatusOr<std::unique_ptr<Graph>> Finish();

  std::deque<DraftBlock> blocks = {{}};

 private:
  void RemoveUnread();
  void ListOuterVariables(DraftOp& op) const;
  void DeclareInferredTypes(Graph& graph) const;

  std::deque<DraftVariable> variables_;
  llvm::StringMap<DraftVariable*> by_name_;
};

}  // namespace oarlock::pir
