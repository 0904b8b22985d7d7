// How the operands, arguments, yields and results of an op with a region belong together.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ir/schema.h"

namespace oarlock {

// The region of a fusion (Trait::kFusion), or null for any other op and for a malformed one. It has
// a bound argument for each operand, and yields the one result as an output.
const Block* FusedBlock(const Op& op);
inline bool IsFused(const Block& block) { return block.owner() && FusedBlock(*block.owner()); }
// The regions whose ops run one by one, and whose values need memory: all but that of a fusion.
inline std::span<Block* const> ControlRegions(const Op& op) {
  return op.regions().empty() || FusedBlock(op) ? std::span<Block* const>() : op.regions();
}

// The operand behind a carried, captured or fused argument; null in a block that no op owns.
Use* OperandOf(const Value& argument);
// The argument in front of an operand of a kRegion slot.
Value& ArgumentOf(const Use& operand);

// What a region yields in `slot` under that name, or null.
Use* FindYielded(const Block& block, std::string_view slot, std::string_view name);

// Of `while_grad` and `conditional_block_grad`: one forward input and its gradient.
struct GradientLink {
  Use* input;    // Only its type is read.
  Use* yielded;  // Null if the region computes none.
  Value* result;
  Value* bound;  // If not null, the gradient is carried in this argument; otherwise it is summed.
};
std::vector<GradientLink> GradientLinks(const Op& op);

// Of `while_grad`: an argument that holds the gradient of one of the loop's outputs.
struct BoundLink {
  Value* argument;
  Use* initial;  // For the last iteration, which runs first.
  Use* output;   // If that is undefined, zeros of this type stand in. May be null.
  Use* next;     // For the iteration before. May be null.
};
std::vector<BoundLink> BoundLinks(const Op& op);

// The most exact type that holds both. A dimension on which they may differ becomes kDynamic.
Type Join(Type a, Type b);
// Whether one tensor may have both types.
bool MayBeSameType(Type a, Type b);
// Turns symbols into kDynamic, for a type that leaves the scope in which they mean something.
Type WithoutSymbols(Type type);

}  // namespace oarlock
