// The transforms of Winograd's F(4 x 4, 3 x 3), which makes 4 x 4 outputs from 6 x 6 inputs with 36
// multiplications in place of 144. It evaluates polynomials at 0, +-kNear, +-kFar and infinity.
#pragma once

#include <cstdint>

#include "kernels/cpu/dense/simd/epilogue.h"

namespace oarlock::winograd {

inline constexpr int kOutputs = 4;
inline constexpr int kInputs = 6;
inline constexpr int kPoints = kInputs * kInputs;
// The usual 1 and 2 give several times the rounding error.
inline constexpr float kNear = 0.625F;
inline constexpr float kFar = 1.5F;

// A square of a channels-last image, which may reach outside it.
struct Tile {
  int64_t y;
  int64_t x;
  int64_t height;  // Of the image.
  int64_t width;
  int64_t channels;
  int64_t point_stride;  // Between the transformed channels of one point and those of the next.
};

struct Transforms {
  // For each pixel, the sum over its channels of (weight * element) squared.
  void (*energies)(const float* pixels, int64_t count, int64_t channels, const float* weights,
                   float* energies);
  void (*input)(const Tile&, const float* image, float* points);
  // `bias` and `residual` may be null.
  void (*output)(const Tile&, const float* points, const float* bias, const float* residual,
                 const Epilogue&, float* image);
};

const Transforms& TransformsOfMachine();

}  // namespace oarlock::winograd
