// The innermost loops of a matrix product: a few rows times a few vectors of columns, in registers.
#pragma once

#include <array>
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
  const void* panel;    // [depth, columns rounded up to whole vectors], aligned.
  const float* bias;    // Rounded up too; may be null.
  const float* addend;  // Laid out as `out`, which it may be; may be null.
  float* out;
  int64_t out_stride;
  Epilogue epilogue;
  // What to fetch into the cache meanwhile.
  const void* prefetch;
  int64_t prefetch_bytes;
  // For integers, by column and rounded up: a sum starts from the first, and is scaled by the
  // second.
  const int32_t* starts = nullptr;
  const float* factors = nullptr;
};

// How quantize_linear turns the floats -scale...scale into integers.
struct Rounding {
  float scale;
  bool ties_to_even;
};

// For a product of integers. An element of the left matrix is then a *word* of 32 bits, which holds
// `word_size` integers, each raised by `offset`. One of the panel is as many i8.
struct IntegerKernels {
  void (*multiply)(const PanelProduct&);
  int64_t max_vectors;
  int64_t word_size;
  int32_t offset;
  // Makes words of `count` floats, and fills the last with zeros. False if they cannot hold one.
  bool (*quantize)(const float* source, int64_t count, Rounding rounding, uint32_t* words);
};

struct TileKernels {
  int64_t lanes;
  int64_t max_vectors;  // In the width of a panel.
  // For MatrixForm::terms of 1, 2 and 4.
  std::array<void (*)(const PanelProduct&), 3> multiply;
  // Turns rows of `width` i8 into floats, each column with its factor.
  void (*dequantize)(const int8_t* source, const float* factors, int64_t rows, int64_t width,
                     float* target);
  IntegerKernels integers;
  IntegerKernels naturals;  // For a left matrix without a negative number, which may be faster.
};

const TileKernels& Tiles();  // For this machine.

}  // namespace oarlock
