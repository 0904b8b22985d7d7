// Depthwise convolution of channels-last images, a row at a time.
#pragma once

#include <cstdint>

#include "kernels/cpu/dense/simd/epilogue.h"

namespace oarlock {

struct DepthwiseShape {
  int64_t channels;
  int64_t input_width;
  int64_t output_width;
  int64_t kernel_width;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
};

// One row of the output, from the `rows` rows of the kernel that lie inside the image.
struct DepthwiseRow {
  DepthwiseShape shape;
  int64_t first_pixel;  // The part of the row.
  int64_t last_pixel;
  const float* input;
  int64_t input_stride;  // Between the rows that the kernel's rows read.
  int64_t rows;
  const float* weights;   // [rows, kernel_width, weight_stride]
  const float* bias;      // [channels]
  int64_t weight_stride;  // At least `channels`.
  float* out;
  Epilogue epilogue;
};

struct DepthwiseKernel {
  void (*compute)(const DepthwiseRow&);
  int64_t pixels;  // A part of a row is a multiple of this, or else ends the row.
};
DepthwiseKernel ChooseDepthwise(const DepthwiseShape& shape);

}  // namespace oarlock
