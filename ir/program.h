// What a graph takes and gives as a whole program, and how messages name its ops.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

// In `op_role`: the op computes the loss, or seeds its gradient.
inline constexpr int64_t kLossRole = 256;

// The results of the feed ops by `col`, then the kInput arguments.
std::vector<Value*> ProgramInputs(const Graph& graph);
// The operands of the fetch ops by `col`, then the yield's Outputs.
std::vector<Value*> ProgramOutputs(const Graph& graph);
// The variables of a weights file, in its order.
std::vector<Variable*> StateVariables(const Graph& graph);

// The last value of that name in the top block; the error suggests a near name.
absl::StatusOr<Value*> FindLastValue(const Graph& graph, std::string_view name);

// Gives the top block its yield, in place of any that it has. State is the last write of each
// persistable. Outputs are the loss and the names in `fetch`; with no fetch op and no such name,
// every unread result counts too, by-products aside.
absl::Status SetOutputs(Graph& graph, std::span<const std::string> fetch = {});

// Numbers the ops of each block as a file does: from 0, without `undef`.
class OpNamer {
 public:
  explicit OpNamer(const Graph& graph);
  int Position(const Op& op) const { return positions_[op.id()]; }
  // "relu at op 4", "relu at op 4 of block 1", "the end of block 1".
  std::string operator()(const Op& op) const;

 private:
  std::vector<int> positions_;
};

// The same for one op, in time linear in its block.
std::string Describe(const Op& op);

}  // namespace oarlock
