// How the threads of a generated kernel share a group's elements (device/loop.cuh).
#pragma once

#include "kernels/cuda/device/jobs.h"
#include "kernels/cuda/generate/group.h"

namespace oarlock::cuda {

struct Tiles {
  // Neighbouring axes of the group, along all or none of which each of its tensors varies.
  struct Axis {
    Axes bits;
    int64_t length;
  };

  explicit Tiles(const Group& group);

  int64_t slots() const { return kBlock >> tiling.team_bits; }  // The rows of a block.
  int64_t count() const { return DivideUp(tiling.rows, slots()); }
  int64_t blocks() const { return count() * tiling.parts; }

  std::vector<Axis> axes;
  int lanes = 1;            // The elements along the last axis that a thread takes at once.
  bool along_rows = false;  // Whether that axis is one of the columns.
  Tiling tiling{};
};

// Whether a team for each row is enough threads. Several passes need that: blocks cannot wait for
// each other.
bool FillsTheGpuUnsplit(const Group& group);

}  // namespace oarlock::cuda
