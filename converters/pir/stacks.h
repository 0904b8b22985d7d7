// The stacks through which a forward `if` or `while` hands values to its gradient. Each becomes a
// counter, and a tensor array for each value that is pushed and then read.
#pragma once

#include <deque>

#include "converters/pir/lowering.h"

namespace oarlock::pir {

class Stacks {
 public:
  explicit Stacks(Lowering& lowering) : lowering_(lowering) {}

  // An op of the dialect `cf`, other than its yield.
  absl::Status Lower(const Op& op);

 private:
  struct Pushed {
    std::string name;
    std::string array;  // Empty if the value is itself an array, which is handed on by its name.
  };
  struct Stack {
    std::string depth;
    std::vector<std::vector<Pushed>> tuple;  // For each value, the members of its list.
  };

  void Create(const Op& op);
  absl::Status Push(const Op& op, Stack& stack);
  absl::Status Pop(const Op& op, const Stack& stack);

  Lowering& lowering_;
  std::deque<Stack> stacks_;
  llvm::DenseMap<const Variable*, Stack*> by_handle_;  // The stack, its inlet and its outlet.
};

}  // namespace oarlock::pir
