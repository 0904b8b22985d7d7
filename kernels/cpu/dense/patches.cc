#include "kernels/cpu/dense/patches.h"

#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// A window that hangs over the end still gives one output, as in Paddle.
int64_t WithPadding(const WindowAxis& axis) {
  return std::max(axis.pad_before + axis.input + axis.pad_after, axis.extent());
}

}  // namespace

Patches::Patches(const Window& window, int64_t depth, bool channels_first)
    : y_(window.axes[1]),
      x_(window.axes[2]),
      batch_(window.batch),
      height_(WithPadding(y_)),
      width_(WithPadding(x_)),
      depth_(depth),
      channels_first_(channels_first) {}

std::vector<int64_t> Patches::Starts() const {
  std::vector<int64_t> starts;
  starts.reserve(batch_ * y_.output * x_.output);
  for (int64_t n = 0; n < batch_; ++n) {
    for (int64_t y = 0; y < y_.output; ++y) {
      for (int64_t x = 0; x < x_.output; ++x) {
        const int64_t pixel = y * y_.stride * width_ + x * x_.stride;
        starts.push_back(n * height_ * width_ * depth_ + pixel * pixel_stride());
      }
    }
  }
  return starts;
}

std::vector<int64_t> Patches::Elements(std::span<const int64_t> taps, int64_t channels) const {
  std::vector<int64_t> elements;
  for (const int64_t tap : taps) {
    const int64_t pixel = tap / x_.kernel * y_.dilation * width_ + tap % x_.kernel * x_.dilation;
    for (int64_t c = 0; c < channels; ++c)
      elements.push_back(pixel * pixel_stride() + c * channel_stride());
  }
  return elements;
}

void Patches::Pad(float* images, float zero,
                  llvm::function_ref<void(int64_t row, float* to)> copy) const {
  const int64_t planes = batch_ * (channels_first_ ? depth_ : 1);
  const int64_t row_size = width_ * pixel_stride();
  ParallelFor(planes * height_, GrainFor(row_size), [&](int64_t first, int64_t last, int) {
    for (int64_t row = first; row < last; ++row) {
      float* to = images + row * row_size;
      float* const end = to + row_size;
      if (const int64_t y = row % height_ - y_.pad_before; y >= 0 && y < y_.input) {
        to = std::fill_n(to, x_.pad_before * pixel_stride(), zero);
        copy(row / height_ * y_.input + y, to);
        to += x_.input * pixel_stride();
      }
      std::fill(to, end, zero);
    }
  });
}

}  // namespace oarlock
