#pragma once

#include <map>
#include <string>

#include "ir/graph.h"
#include "ir/op_view.h"

namespace oarlock {

// Why no CUDA kernel takes this op, as in "there is no CUDA kernel"; empty if one does. It needs no
// GPU. Sizes that are not known yet are tried with stand-ins.
std::string WhyNotOnCuda(const Op& op, const OpFacts& facts);

// The ops of a placed graph that work on more than a few numbers, and yet run on the host: how many
// there are of each "type (reason)".
std::map<std::string, int64_t> WorkLeftOnHost(const Graph& graph, const OpFacts& facts);

// Whether its operands and results have at most kMaxKnownElements, as in shape arithmetic.
bool IsSmall(const Op& op);

}  // namespace oarlock
