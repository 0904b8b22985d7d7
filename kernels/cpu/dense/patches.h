// The input of a convolution as the left matrix of a product, which has a row for each output pixel
// and is read where it lies, through two tables of offsets.
#pragma once

#include <span>
#include <vector>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "ops/paddle/window.h"

namespace oarlock {

// Offsets count floats in the images with their padding.
class Patches {
 public:
  // `depth` is how many floats each pixel has room for.
  Patches(const Window& window, int64_t depth, bool channels_first = false);

  bool padded() const { return height_ != y_.input || width_ != x_.input; }
  int64_t size() const { return batch_ * height_ * width_ * depth_; }
  int64_t pixel_stride() const { return channels_first_ ? 1 : depth_; }
  int64_t channel_stride() const { return channels_first_ ? height_ * width_ : 1; }

  std::vector<int64_t> Starts() const;  // By output pixel.
  // From a start, by tap and then by channel.
  std::vector<int64_t> Elements(std::span<const int64_t> taps, int64_t channels) const;

  // Fills the padding of `images` with `zero`, and has each row of the input copied to its place.
  void Pad(float* images, float zero, llvm::function_ref<void(int64_t row, float* to)> copy) const;

 private:
  WindowAxis y_;
  WindowAxis x_;
  int64_t batch_;
  int64_t height_;
  int64_t width_;
  int64_t depth_;
  bool channels_first_;
};

}  // namespace oarlock
