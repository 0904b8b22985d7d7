// Loops that treat each channel of an image by itself: statistics, scaling and pooling.
#pragma once

#include <array>
#include <cstdint>

namespace oarlock {

// An array [outer, channels, inner]; `inner` is 1 for a channels-last image.
struct ChannelLayout {
  int64_t outer;
  int64_t channels;
  int64_t inner;

  int64_t size() const { return outer * channels * inner; }
};

// Elements, less one number for each channel.
template <typename T>
struct Centered {
  const T* data = nullptr;
  const T* center = nullptr;
};

// The gradient of a relu, which is applied to data on the way: (data + addend) * (output > 0).
template <typename T>
struct ReluGate {
  const T* output = nullptr;  // Null for no gate.
  const T* addend = nullptr;  // May be null.
  T* gated = nullptr;         // Takes the result, unless it is null.
};

// out = x * scale + shift + y * y_scale, with the factors by channel. `y` may be absent.
template <typename T>
struct ChannelAffine {
  Centered<T> x;
  const T* scale;
  const T* shift;
  T* out;
  Centered<T> y;
  const T* y_scale = nullptr;
  const T* residual = nullptr;  // Added to that.
  bool relu = false;
};

// A box of pixels in a channels-last image, from the pixel that the kernel is pointed at.
struct PixelBox {
  std::array<int64_t, 3> counts;
  std::array<int64_t, 3> strides;  // The last is the number of channels.
};

template <typename T>
struct ChannelKernels {
  // These two write the channels from `first` up to `last`.
  void (*sum)(const ChannelLayout&, int64_t first, int64_t last, const T* x, T* sums);
  // The sums of a, and of a * b. The gate is for a.
  void (*correlate)(const ChannelLayout&, int64_t first, int64_t last, Centered<T> a, Centered<T> b,
                    const ReluGate<T>& gate, T* sums, T* products);
  // Over a range of rows if `inner` is 1, and otherwise of [outer * channels] planes.
  void (*affine)(const ChannelLayout&, int64_t first, int64_t last, const ChannelAffine<T>&);

  void (*max_pool)(const PixelBox&, const T* x, T* y);
  void (*average_pool)(const PixelBox&, const T* x, T divisor, T* y);
  // These add to `dx`; the first of several maxima takes the gradient.
  void (*max_pool_grad)(const PixelBox&, const T* x, const T* y, const T* dy, T* dx);
  void (*average_pool_grad)(const PixelBox&, const T* dy, T divisor, T* dx);

  // out = a[0], b[0], a[1], b[1], ...
  void (*interleave)(const T* a, const T* b, int64_t size, T* out);
};

template <typename T>
const ChannelKernels<T>& Channels();  // For this machine.

}  // namespace oarlock
