#pragma once

#include "kernels/cuda/device/jobs.h"
#include "ops/paddle/window.h"

namespace oarlock::cuda {

// A packed array with so many pixels along each axis of the window. It has no data yet.
inline Image ImageOf(const Window& window, int64_t batch, int64_t channels,
                     Dim WindowAxis::* pixels) {
  Image image{.lengths = {batch, channels}, .channels_last = window.channels_last};
  int64_t stride = window.channels_last ? channels : 1;
  for (int axis = 2; axis >= 0; --axis) {
    image.strides[2 + axis] = stride;
    stride *= image.lengths[2 + axis] = window.axes[axis].*pixels;
  }
  image.strides[1] = window.channels_last ? 1 : stride;
  image.strides[0] = window.channels_last ? stride : stride * channels;
  return image;
}

}  // namespace oarlock::cuda
