#pragma once

#include <vector>

#include "ir/graph.h"

namespace oarlock {

// Which values cannot have a fixed place in memory: those whose size depends on data, that may be
// undefined, or that a region keeps for its gradient. They are counted references into a pool.
class PooledValues {
 public:
  explicit PooledValues(const Graph& graph);

  bool contains(const Value& value) const { return pooled_[value.id()]; }

 private:
  void Visit(const Block& block);
  void VisitRegion(const Op& op, size_t index);
  void Set(const Value& value, bool undefined, bool pooled = false);

  std::vector<bool> pooled_;
  std::vector<bool> undefined_;
};

// The last value of a written persistable, by variable id, if it can take the place of the first:
// the two have one static type. Null for every other variable.
std::vector<const Value*> StateUpdatedInPlace(const Graph& graph, const PooledValues& pooled);

}  // namespace oarlock
