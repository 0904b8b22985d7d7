// Embeddings and gathers. The table is [outer, rows, block], and the picks [outer, count, block].
#pragma once

#include "kernels/cuda/functors/copies.h"

namespace oarlock::cuda {

// Checks the indices, and gives the row of each pick. `rows` itself stands for no row.
struct Locate {
  static constexpr int kMaxDepth = 8;

  OARLOCK_HD void operator()(int64_t pick) const {
    if (order) order[pick] = static_cast<uint32_t>(pick);
    int64_t row = 0;
    for (int axis = 0; axis < depth; ++axis) {
      const int64_t at = pick * depth + axis;
      const int64_t index = wide ? static_cast<const int64_t*>(indices)[at]
                                 : int64_t{static_cast<const int32_t*>(indices)[at]};
      const int64_t position = from_end && index < 0 ? index + lengths[axis] : index;
      const bool skipped = padded && index == padding;
      if (skipped || position < 0 || position >= lengths[axis]) {
        if (!skipped) fault.Raise(index, lengths[axis]);
        row = rows;
        break;
      }
      row = row * lengths[axis] + position;
    }
    if (picked) picked[pick] = static_cast<uint32_t>(row);
  }

  const void* indices;
  uint32_t* picked;  // Either may be null.
  uint32_t* order;
  Fault fault;
  int64_t rows;
  int64_t lengths[kMaxDepth];  // Of the axes that make up the rows.
  int64_t padding;
  int depth;
  bool wide;
  bool from_end;
  bool padded;
};

// An item is one unit of the picks.
struct Gather {
  OARLOCK_HD void operator()(int64_t item) const {
    int64_t outer = item;
    const int64_t within = TakeDigit(outer, units);
    const int64_t row = picked[TakeDigit(outer, count)];
    if (row == rows) return ClearUnit(picks + item * unit, unit);
    MoveUnit(picks + item * unit, table + ((outer * rows + row) * units + within) * unit, unit);
  }

  const std::byte* table;
  const uint32_t* picked;
  std::byte* picks;
  int64_t rows;
  int64_t count;
  int64_t units;  // In a block.
  int unit;
};

// The gradient of Gather. With the picks sorted by row, each quad of the table adds up its own, in
// the order that the CPU does; atomic additions would differ from run to run.
struct SumPicks {
  OARLOCK_HD void operator()(int64_t item) const {
    const int64_t first = TakeDigit(item, DivideUp(block, kLanes)) * kLanes;
    const int64_t row = TakeDigit(item, rows);
    const int lanes = LanesAt(first, block);
    int64_t next = 0;
    for (int64_t end = count; next < end;) {
      const int64_t middle = (next + end) / 2;
      if (sorted_rows[middle] < row) {
        next = middle + 1;
      } else {
        end = middle;
      }
    }
    Quad<float> sum = Splat(0.0F);
    for (; next < count && sorted_rows[next] == row; ++next) {
      const Quad<float> x = Load(picks + (item * count + order[next]) * block + first, 1, lanes);
      OARLOCK_UNROLL
      for (int i = 0; i < kLanes; ++i) sum[i] += x[i];
    }
    Store(sum, table + (item * rows + row) * block + first, 1, lanes);
  }

  const float* picks;
  const uint32_t* sorted_rows;
  const uint32_t* order;
  float* table;
  int64_t rows;
  int64_t count;
  int64_t block;
};

}  // namespace oarlock::cuda
