// The memory of one plan while it runs, and the steps that act on it.
#pragma once

#include <memory>
#include <vector>

#include "ir/graph.h"
#include "kernels/kernel.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "passes/memory/plan.h"
#include "runtime/cell.h"
#include "runtime/session.h"
#include "support/status.h"

namespace oarlock {

// Counts the random ops of a session, so that each draws from a stream of its own.
class SeedSequence {
 public:
  explicit SeedSequence(uint64_t seed) : seed_(seed) {}
  uint64_t Next();

 private:
  uint64_t seed_;
  uint64_t count_ = 0;
};

struct Machine : Memory {
  Machine(const Graph& graph, const Plan& plan, Memory memory, SeedSequence& seeds, bool sanitize);

  Cell& operator[](const Value& value) { return cells[value.id()]; }
  Cell& operator[](const Use& use) { return use.get() ? (*this)[*use.get()] : absent; }
  bool IsPooled(const Value& value) const { return plan[value].pooled(); }
  std::byte* Address(Location location) const;

  // Uninitialised, from the pool.
  Cell Allocate(Type type, bool on_device = false);
  Cell Zeros(Type type);
  // A cell that stays as it is whatever later ops do: the same chunk, or else a copy.
  Cell Keep(const Cell& cell);
  // The cell itself, or a dense copy if it has gaps.
  Cell WithoutGaps(const Cell& cell);
  // Gives `target` the contents of `source`, by reference if it is pooled and on the same side,
  // and by copying if not.
  absl::Status Store(const Cell& source, const Value& target);
  // Lets go of the pooled values that the plan lists for this op.
  void Release(const Op& op);

  const Plan& plan;
  SeedSequence& seeds;
  const bool sanitize;
  DeviceContext target;
  Observer observe;
  bool appends = false;             // Only then may a cell have gaps.
  bool has_lod = false;             // Until some tensor has one, no op spends time on it.
  int64_t state_moves = 0;          // How often a buffer of state has changed its address.
  Pool pools[2];                    // The host's, and the device's.
  std::vector<std::byte*> buffers;  // The address of each of the plan's.
  std::vector<Cell> cells;          // By value id.
  Cell absent;
  llvm::DenseSet<const Value*> constants;  // The weights that nothing writes, and their captures.
  std::vector<NamedTensor> outputs;
  // The ops whose outputs need no copy, since nothing writes memory after them.
  llvm::SmallPtrSet<const Op*, 4> last_fetches;
  bool lends = false;  // As RunOptions::lend_outputs. Otherwise those outputs are given away.

 private:
  Cell Duplicate(const Cell& cell, bool on_device);
};

// An op, bound to a machine.
class Step {
 public:
  virtual ~Step() = default;
  virtual absl::Status Run() = 0;
};

// The one element of a condition, a mask or an index.
absl::StatusOr<int64_t> ReadScalar(const Cell& cell, std::string_view what);

}  // namespace oarlock
