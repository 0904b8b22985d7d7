// A graph as a whole program: what it takes and gives, what its ops do in a training step, and how
// messages name them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock {

struct OpSpec;
enum class Role : uint8_t;
enum class SlotRole : uint8_t;

// The bits of the attribute op_role, in which Paddle notes which part of a step an op belongs to.
inline constexpr int64_t kBackwardRole = 1;
inline constexpr int64_t kOptimizerRole = 2;
inline constexpr int64_t kScheduleRole = 16;  // It computes the learning rate.
inline constexpr int64_t kLossRole = 256;     // It computes the loss, or seeds its gradient.
inline int64_t RoleBits(const Op& op) { return op.attrs().Int("op_role"); }

// The op_namescope of the ops that `differentiate` has built. They follow from the forward part,
// and may be built again.
inline constexpr std::string_view kDerivedScope = "/derived/";
bool IsDerived(const Op& op);
bool HasBackwardPart(const Graph& graph);

// What the op's schema says (ir/schema.h). Only for an op without one do they go by how Paddle
// spells types and slots, and no other code does.
Role RoleOf(const Op& op);
std::span<Use> InputsFor(const Op& op, SlotRole role);
std::string_view ForwardType(const Op& op);      // Empty but for a gradient op.
std::string_view ForwardSlot(const Slot& slot);  // Empty unless it holds gradients.
// Whether its type is one that back ends look for, to find the integer form of a value.
bool IsQuantizer(const Op& op);

// Paddle names the gradient of the variable x `x@GRAD`, and parts of that `x@GRAD@RENAME@0` and so
// on. The gradient of a gradient has the mark twice.
inline constexpr std::string_view kGradientMark = "@GRAD";
inline std::string GradientName(std::string_view name) { return absl::StrCat(name, kGradientMark); }

// The results of the feed ops by `col`, then the kInput arguments.
std::vector<Value*> ProgramInputs(const Graph& graph);
// The operands of the fetch ops by `col`, then the yield's Outputs.
std::vector<Value*> ProgramOutputs(const Graph& graph);
// The variables of a weights file, in its order.
std::vector<Variable*> StateVariables(const Graph& graph);

// The ops that take an input and give an output. They declare the list that they name, if need be.
OpSpec FeedSpec(Variable& home, Type type);
OpSpec FetchSpec(Value& value);
// Numbers the feed or the fetch ops without gaps, in the order that they have.
void NumberColumns(Builder& builder, Symbol type);
// The last write of each persistable, which the top block yields as its state.
std::vector<Value*> WrittenState(const Graph& graph);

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
