// Makes a program of some of another's ops.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/status.h"

namespace oarlock::bisect {

// The outer value behind the argument of a region, where there is one to start from.
const Value& Source(const Value& value);

struct Extract {
  std::unique_ptr<Graph> graph;
  std::vector<NamedTensor> inputs;  // Those whose values are known.
};

// `ops` may be of any blocks, in the order of Walk; one that has a region brings it along. What
// they read from other ops becomes an input, or a weight if it is persistable, with the elements
// that `value_of` gives. What others read of them becomes an output. The result has been through
// the text form, so a file of it behaves the same.
absl::StatusOr<Extract> ExtractOps(const Graph& graph, std::span<const Op* const> ops,
                                   llvm::function_ref<Tensor(const Value&)> value_of);

}  // namespace oarlock::bisect
