// A memory plan: where each value of a graph lies. It is plain data, made by the planner and
// trusted by nobody until the checker has passed it.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

namespace oarlock {

struct Location {
  static constexpr int32_t kNowhere = -1;  // It has no bytes.
  static constexpr int32_t kPool = -2;     // A counted reference, made when the op runs.

  int32_t buffer = kNowhere;
  int64_t offset = 0;  // In the buffer.

  bool fixed() const { return buffer >= 0; }
  bool pooled() const { return buffer == kPool; }
  friend bool operator==(const Location&, const Location&) = default;
};

struct PlannedBuffer {
  enum Space : uint8_t {
    kArena,
    kState,     // Lasts from step to step, and is written.
    kConstant,  // A persistable that is only read here.
    kInput,     // The caller's.
  };

  Space space = kArena;
  int32_t begin = 0;  // It is in use over these steps, the last not included.
  int32_t end = 0;
  int64_t size = 0;
  int64_t offset = 0;            // In the arena.
  const Value* first = nullptr;  // The value that sizes it; null for a kernel's workspace.
  bool on_device = false;
};

struct Plan {
  Location operator[](const Value& value) const { return values[value.id()]; }

  // The ops in order, a region's between its op's step and its own yield's.
  std::vector<const Op*> steps;
  std::vector<PlannedBuffer> buffers;
  std::vector<Location> values;                   // By value id.
  llvm::DenseMap<const Op*, int32_t> workspaces;  // Their buffers.
  // Where the step leaves each persistable that keeps its type. The others get new tensors.
  llvm::DenseMap<const Variable*, Location> state;
  // A yield copies its operands to the carried arguments or the state, all at once. One that lies
  // where another is to go is first moved to this buffer.
  llvm::DenseMap<const Use*, int32_t> staging;
  // The pooled values that are let go after an op; for an op with a region, as that is entered.
  llvm::DenseMap<const Op*, llvm::SmallVector<const Value*, 2>> releases;

  int64_t arena_bytes = 0;
  int64_t device_bytes = 0;       // So much of the arena, from its start, lies on the device.
  int64_t lower_bound_bytes = 0;  // The most bytes of arena buffers in use at one step.
  int64_t no_reuse_bytes = 0;     // With a buffer for every value and workspace.
  int64_t state_bytes = 0;        // Of all persistables that the program touches.
  bool reuses = true;             // If not, no two buffers share an address.
};

}  // namespace oarlock
