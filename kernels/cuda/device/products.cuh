// Plain products, for what the libraries decline. They are right for any shape, and slow.
#pragma once

#include "kernels/cuda/device/windows.cuh"

namespace oarlock::cuda {

// A long sum of floats, one term after the other, would round too much.
template <typename T>
auto ZeroSum() {
  if constexpr (kIsFloat<T>) {
    return 0.0;
  } else {
    return int64_t{0};
  }
}

template <typename T>
void Do(const Multiply& job, int64_t item) {
  int64_t batch = item;
  const int64_t column = TakeDigit(batch, job.n);
  const int64_t row = TakeDigit(batch, job.m);
  const int64_t x = batch * job.x.batch + row * job.x.outer;
  const int64_t y = batch * job.y.batch + column * job.y.outer;
  auto sum = ZeroSum<T>();
  for (int64_t i = 0; i < job.k; ++i)
    sum += Read<T>(job.x.data, x + i * job.x.inner) * Read<T>(job.y.data, y + i * job.y.inner);
  if (job.alpha != 1) sum *= job.alpha;
  Write<T>(job.out, item, sum);
}

// A term joins an element of each of the three arrays. The result's is given, and the loop runs
// over the elements of one of the others: the filter, or for the filter's gradient the output.
template <typename T>
void Do(const Convolve& job, int64_t item) {
  const bool to_output = job.kind == ConvKind::kOutput;
  const bool to_input = job.kind == ConvKind::kInput;
  const Image& result = to_output ? job.y : to_input ? job.x : job.w;
  const Image& walked = to_output || to_input ? job.w : job.y;
  const Pixel own = Pixel::Of(result, item);
  const int64_t inputs = job.w.lengths[1];  // These two are channels of one group.
  const int64_t outputs = job.y.lengths[1] / (job.x.lengths[1] / inputs);
  const int64_t count = (to_output  ? inputs
                         : to_input ? outputs
                                    : job.y.lengths[0]) *
                        walked.lengths[2] * walked.lengths[3] * walked.lengths[4];
  auto sum = ZeroSum<T>();
#pragma unroll 1
  for (int64_t term = 0; term < count; ++term) {
    Pixel x = own, w = own, y = own;
    int64_t rest = term;
    bool inside = true;
#pragma unroll
    for (int axis = 2; axis >= 0; --axis) {
      const int64_t digit = TakeDigit(rest, walked.lengths[2 + axis]);
      if (to_output || to_input) {
        w.at[axis] = digit;
      } else {
        y.at[axis] = digit;
      }
      const int64_t shift = w.at[axis] * job.dilation[axis] - job.padding[axis];
      if (to_input) {
        y.at[axis] = x.at[axis] - shift;
        inside = inside && y.at[axis] >= 0 && TakeDigit(y.at[axis], job.stride[axis]) == 0 &&
                 y.at[axis] < job.y.lengths[2 + axis];
      } else {
        x.at[axis] = y.at[axis] * job.stride[axis] + shift;
        inside = inside && x.at[axis] >= 0 && x.at[axis] < job.x.lengths[2 + axis];
      }
    }
    if (!inside) continue;
    if (to_input) {
      int64_t group = own.channel;
      w.channel = TakeDigit(group, inputs);
      w.sample = y.channel = group * outputs + rest;
    } else {
      if (to_output) {
        w.sample = y.channel;
        w.channel = rest;
      } else {
        y.channel = w.sample;
        x.sample = y.sample = rest;
      }
      x.channel = w.sample / outputs * inputs + w.channel;
    }
    const auto read = [](const Image& image, const Pixel& at) {
      return Read<T>(image.data, at.OffsetIn(image));
    };
    sum += (to_input ? read(job.y, y) : read(job.x, x)) *
           (to_output || to_input ? read(job.w, w) : read(job.y, y));
  }
  Write<T>(result.data, item, sum);
}

}  // namespace oarlock::cuda
