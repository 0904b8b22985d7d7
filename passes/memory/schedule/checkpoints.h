// Chooses which values to drop after the early part of a program, and compute again in the late
// part. The early part is the forward pass, or else what comes before the peak.
#pragma once

#include <cstdint>
#include <vector>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "passes/memory/schedule/cut.h"
#include "passes/memory/schedule/lifetimes.h"

namespace oarlock::schedule {

struct Recomputation {
  std::vector<bool> dropped;  // By root.
  std::vector<int> sequence;  // Every step in order, with some early ones again among the late.
  int64_t peak = 0;
  double cost = 0;  // Of the repeats, as a share of the early part's.
};

class Checkpoints {
 public:
  Checkpoints(const Graph& graph, const Lifetimes& lifetimes);

  // The cheapest choice found that stays within the peak, or else the one with the lowest peak.
  Recomputation Within(int64_t peak) const;
  // The lowest peak found for that cost.
  Recomputation Costing(double cost) const;

  // Whether this is state that the early part overwrites, so that a repeat needs a copy of it.
  bool NeedsSnapshot(const Value& value) const;

 private:
  void FindOverwrites(const Graph& graph);
  void FindDroppable();
  bool CanRepeat(int step) const;
  bool IsLost(int node, const std::vector<bool>& dropped) const;
  Recomputation Schedule(std::vector<bool> dropped) const;
  std::vector<bool> Segment(int64_t target) const;
  CutProblem ProblemOf(const std::vector<bool>& droppable) const;
  // Shows the cuts at rising prices until `enough` holds, and then some around that price.
  void Search(llvm::function_ref<bool(const Recomputation&)> enough,
              llvm::function_ref<void(const Recomputation&)> show) const;

  const Lifetimes& lifetimes_;
  int split_;  // The first late step.

  // By node.
  std::vector<int> overwriter_;  // The step that replaces it, if it is state; otherwise -1.
  std::vector<int> last_early_read_;
  std::vector<bool> saved_;  // A late step reads it.
  std::vector<bool> droppable_;

  Lists<int> must_precede_;    // By step: early steps that read the state which it overwrites.
  std::vector<double> costs_;  // By early step.
  double whole_cost_ = 1;
  Recomputation segmented_;  // The best segments.
};

}  // namespace oarlock::schedule
