// Softmax, layer normalisation and products of one line of elements, for f32 and f64.
#pragma once

#include <cstdint>

namespace oarlock {

// An output may be one of the inputs.
template <typename T>
struct LineKernels {
  // These work along the first axis of [size, inner].
  void (*softmax)(const T* x, T* y, int64_t size, int64_t inner, bool logarithm);
  void (*softmax_grad)(const T* y, const T* dy, T* dx, int64_t size, int64_t inner, bool logarithm);
  // x = scale * x + mask. The mask may be null, and its step is 1 or 0.
  void (*scale_and_mask)(T* x, T scale, const T* mask, int64_t mask_step, int64_t size);
  // y = matrix x and y = x matrix, for `count` rows of `size` elements that lie `stride` apart.
  void (*dots)(const T* matrix, int64_t count, int64_t size, int64_t stride, const T* x, T* y);
  void (*mix)(const T* matrix, int64_t count, int64_t size, int64_t stride, const T* x, T* y);
  // `scale` and `bias` may be null.
  void (*layer_norm)(const T* x, const T* scale, const T* bias, T epsilon, int64_t size, T* y,
                     T& mean, T& variance);
  // Adds to `dscale` and `dbias`. `scale` and `dx` may be null.
  void (*layer_norm_grad)(const T* x, const T* scale, const T* dy, T mean, T inverse_deviation,
                          int64_t size, T* dx, T* dscale, T* dbias);
};

template <typename T>
const LineKernels<T>& Lines();  // For this machine.

}  // namespace oarlock
