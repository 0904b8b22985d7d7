// Which ops a back end with memory of its own can take over from the host.
#pragma once

#include <map>
#include <string>

#include "ir/graph.h"
#include "kernels/backend.h"

namespace oarlock {

// Why no kernel takes this op, as in "there is no CUDA kernel"; empty if one does. It needs no
// GPU. Sizes that are not known yet are tried with stand-ins.
std::string WhyNotOn(const Backend& backend, const Op& op, const OpFacts& facts);

// Whether it has a kernel for the op type, or else can run the body of a plain example of it. If no
// example that it tries is valid, the answer is no, though WhyNotOn may accept real ops.
bool RunsOn(const Backend& backend, const Schema& schema);

// The ops of a placed graph that work on more than a few numbers, and yet run on the host: how many
// there are of each "type (reason)".
std::map<std::string, int64_t> WorkLeftOnHost(const Backend& backend, const Graph& graph,
                                              const OpFacts& facts);

}  // namespace oarlock
