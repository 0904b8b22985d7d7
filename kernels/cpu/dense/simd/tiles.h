// The innermost loops of a matrix product: a few rows times a few vectors of columns, in registers.
#pragma once

#include <cstdint>

#include "kernels/cpu/dense/simd/epilogue.h"

namespace oarlock {

// out = epilogue(left * panel + bias + addend), for one panel of columns.
struct PanelProduct {
  // Element (i, k) of the left matrix is left[row_offsets[i] + column_offsets[k]]. A convolution's
  // patches have this form too, so they are never copied out.
  const float* left;
  const int64_t* row_offsets;
  const int64_t* column_offsets;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  const float* panel;   // [depth, columns rounded up to whole vectors], aligned.
  const float* bias;    // Rounded up too; may be null.
  const float* addend;  // Laid out as `out`, which it may be; may be null.
  float* out;
  int64_t out_stride;
  Epilogue epilogue;
  // How much of what follows the panel to fetch into the cache meanwhile.
  int64_t prefetch_bytes;
};

struct TileKernels {
  int64_t lanes;
  int64_t max_vectors;  // In the width of a panel.
  void (*multiply)(const PanelProduct&);
};

const TileKernels& Tiles();  // For this machine.

}  // namespace oarlock
