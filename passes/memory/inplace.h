// The in-place analysis: the only source of shared memory in a graph.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/op_view.h"
#include "ir/program.h"

namespace oarlock {

// Why a result does not share an operand's memory, though its schema would allow it.
struct Refusal {
  enum Cause : uint8_t {
    kLaterReader,    // `blocker`, which lies in the operand's bytes, is read later by `reader`.
    kOutput,         // `blocker` is an output of the program.
    kState,          // `blocker` is a persistable's value that must last.
    kInput,          // `blocker` is the caller's memory.
    kOuterValue,     // `blocker` belongs to an outer block.
    kSameOp,         // The op itself needs `blocker`, as another operand or result.
    kSize,           // The two may differ in size, or only one has a fixed place.
    kPlacedAlready,  // A part of a concat that is already a part or a slice of something else.
    kKeepsAlive,     // A small view would keep a large buffer.
    kMisaligned,     // On the device, a view or a part would start between two kDeviceAlignment.
  };

  Sharing::Kind wanted;
  Cause cause;
  const Value* operand;
  const Value* result;
  const Value* blocker = nullptr;
  const Op* reader = nullptr;

  // What sharing would have saved; kDynamic if that depends on data.
  int64_t bytes() const {
    return (wanted == Sharing::kPart ? operand : result)->type().byte_size();
  }
};

// Decides, in one pass over the ops, which results overwrite an operand, which are views, and which
// operands are computed inside their concat. Writes the decisions on the ops (Op::sharing) in place
// of any that they had. `facts` should come from InferTypes, since a slice may take its bounds
// from a tensor.
std::vector<Refusal> DecideSharing(Graph& graph, const OpFacts& facts);

std::string_view NameOf(Refusal::Cause cause);  // "later_reader"
// "scale at op 3 is not in place (8 MiB): relu_0.tmp_0 is read later by elementwise_add at op 4"
std::string Explain(const Refusal& refusal, const OpNamer& name);

}  // namespace oarlock
