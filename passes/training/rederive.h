// Takes backward parts out of a program, and builds them again from its forward part.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/checkpoint.h"
#include "passes/edit/updates.h"
#include "passes/pass.h"
#include "passes/training/parts.h"

namespace oarlock {

// The parameters that do not stop gradients, but for running statistics.
std::vector<Value*> TrainableParameters(const Graph& graph);

// Answers every request (request.h) and ends the rewrite. `then` gets the wanted variables that no
// loss reaches, while gradients without a reader are still there. Raises.
void AnswerRequests(PassContext& context, llvm::function_ref<void(const Parameters&)> then);

// Keeps the gradients of a training program right while its forward part is rewritten.
class GradientKeeper {
 public:
  // With `hide`, the backward part is gone until Finish.
  GradientKeeper(Graph& graph, Evaluator evaluate, bool hide);

  bool idle() const { return !checkpoint_; }  // The program has no backward part.
  // Whether a reader is one that Finish would build again.
  bool Rebuilds(const Use& use) const;
  // If it fails, the graph is as it was before these rewrites.
  absl::Status Finish(std::span<const Rewrite> rewrites, std::vector<std::string>& notes);

 private:
  void Edit(std::vector<std::string>& notes, llvm::function_ref<void(PassContext&)> edit);
  void Keep(std::span<const Rewrite> rewrites, std::vector<std::string>& notes);

  Graph& graph_;
  Evaluator evaluate_;
  std::optional<Builder::Checkpoint> checkpoint_;
  std::string why_not_;  // It can be built again.
  size_t stale_ = 0;
  bool hidden_ = false;
  uint32_t first_variable_;
};

}  // namespace oarlock
