// A model of a block's memory, in which another order of its ops can be weighed without
// touching the graph. It assumes the views and in-place pairs that the schemas permit, and knows
// nothing of kernel workspace; the planner has the last word.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"

namespace oarlock::schedule {

// A list for each of 0, 1, 2, ..., filled in that order.
template <typename T>
class Lists {
 public:
  void Add(T item) { items_.push_back(item); }
  void EndList() { starts_.push_back(static_cast<int>(items_.size())); }
  std::span<const T> operator[](int index) const {
    return {items_.data() + starts_[index], items_.data() + starts_[index + 1]};
  }

 private:
  std::vector<int> starts_ = {0};
  std::vector<T> items_;
};

struct Usage {
  int64_t peak = 0;
  int peak_time = 0;
  double area = 0;  // The bytes alive, summed over time.
};

// What a dimension that is not known counts as.
inline constexpr Dim kUsualLength = 32;
int64_t BytesOf(Type type, Dim unknown = kUsualLength);

// Steps are the ops in their present order, the yield last. Nodes are the block's values.
class Lifetimes {
 public:
  struct Node {
    int step = -1;      // -1 for an argument.
    int root = 0;       // The node that owns its bytes: itself, unless it is a view.
    int64_t bytes = 0;  // In the arena, so 0 for views, arguments and state.
  };

  explicit Lifetimes(const Block& block, Dim unknown = kUsualLength);

  int steps() const { return static_cast<int>(ops_.size()); }
  int nodes() const { return static_cast<int>(nodes_.size()); }
  Op& op(int step) const { return *ops_[step]; }
  int StepOf(const Op& op) const { return steps_.at(&op); }
  int NodeOf(const Value& value) const {
    return static_cast<int>(value.index()) + (value.op() ? first_nodes_[StepOf(*value.op())] : 0);
  }
  const Node& node(int id) const { return nodes_[id]; }

  struct Read {
    int node;
    bool may_overwrite;
  };
  std::span<const Read> reads(int step) const { return reads_[step]; }  // Of data, not of types.
  std::span<const int> allocations(int step) const { return allocations_[step]; }

  // The usage if the steps ran in this sequence. When a step comes a second time, later reads of
  // the roots that are `dropped` take its new results.
  Usage Measure(std::span<const int> sequence, const std::vector<bool>& dropped = {}) const;
  Usage Present() const;

 private:
  void AddResults(const Op& op);
  void AddReads(const Op& op);

  Dim unknown_;
  std::vector<Op*> ops_;
  llvm::DenseMap<const Op*, int> steps_;
  std::vector<int> first_nodes_;  // By step.
  std::vector<Node> nodes_;
  Lists<Read> reads_;
  Lists<int> allocations_;
  std::vector<int64_t> in_place_bytes_;  // By step: of the results that may lie on an operand.
};

}  // namespace oarlock::schedule
