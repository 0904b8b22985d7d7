// Cuts a program down to the part between some of its values.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "passes/pass.h"

namespace oarlock {

// Runs a pass of passes/cleanup as a step of this one.
absl::Status RunCleanup(PassContext& context, std::string_view pass);

// The last value of each name, which is the one that a fetch would give.
absl::StatusOr<std::vector<Value*>> LastValues(const Graph& graph,
                                               std::span<const std::string> names);

// Keeps only what `outputs` are computed from, and fetches them in that order. With `inputs`, those
// are fed, and it is an error if any other input is needed. Otherwise the inputs still needed are.
absl::Status Cut(PassContext& context, std::span<Value* const> inputs,
                 std::span<Value* const> outputs);

// The outputs that no op fetches.
std::vector<Value*> YieldedOutputs(const Graph& graph);
// Makes the top block yield these outputs, and the last write of each persistable as its state.
void YieldState(Rewriter& rewriter, std::span<Value* const> outputs);

// Computes gradients or applies them. Programs that were put together by hand have no roles.
bool IsTrainingOp(const Op& op);

}  // namespace oarlock
