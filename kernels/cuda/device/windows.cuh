// The jobs that fold windows.
#pragma once

namespace oarlock::cuda {

inline int64_t OffsetIn(const FoldWindows::Grid& grid, int64_t index) {
  int64_t offset = 0;
#pragma unroll 1
  for (int axis = 0; axis < grid.rank; ++axis)
    offset += TakeDigit(index, grid.lengths[axis]) * grid.strides[axis];
  return offset;
}

template <typename T>
void Do(const FoldWindows& job, int64_t item) {
  const int64_t start = OffsetIn(job.starts, item);
  auto total = Identity<Wide<T>>(job.fold);
#pragma unroll 1
  for (int64_t tap = 0; tap < job.taps; ++tap)
    total = Combine(job.fold, total, Read<T>(job.x, start + OffsetIn(job.window, tap)));
  Write<T>(job.y, item, total);
}

// The coordinates of an element of an image.
struct Pixel {
  static Pixel Of(const Image& image, int64_t offset) {
    Pixel pixel;
    if (image.channels_last) pixel.channel = TakeDigit(offset, image.lengths[1]);
#pragma unroll
    for (int axis = 2; axis >= 0; --axis)
      pixel.at[axis] = TakeDigit(offset, image.lengths[2 + axis]);
    if (!image.channels_last) pixel.channel = TakeDigit(offset, image.lengths[1]);
    pixel.sample = offset;
    return pixel;
  }

  int64_t OffsetIn(const Image& image) const {
    const int64_t* strides = image.strides;
    return sample * strides[0] + channel * strides[1] + at[0] * strides[2] + at[1] * strides[3] +
           at[2] * strides[4];
  }

  int64_t sample;
  int64_t channel;
  int64_t at[3];
};

// Visits, in their order, the pixels of the same channel that `spans` lists for this one.
template <typename Visit>
void ForSpans(const MaxPool::Span* const (&spans)[3], Pixel pixel, Visit visit) {
  const MaxPool::Span depth = spans[0][pixel.at[0]];
  const MaxPool::Span height = spans[1][pixel.at[1]];
  const MaxPool::Span width = spans[2][pixel.at[2]];
  for (int d = depth.begin; d < depth.end; ++d) {
    for (int h = height.begin; h < height.end; ++h) {
#pragma unroll 1
      for (int w = width.begin; w < width.end; ++w)
        visit(Pixel{pixel.sample, pixel.channel, {d, h, w}});
    }
  }
}

template <typename T>
void Do(const MaxPool& job, int64_t item) {
  if (!job.dy) {
    Wide<T> top = -0x1.fffffep127F;  // As on the CPU, the lowest finite f32.
    ForSpans(job.windows, Pixel::Of(job.y, item), [&](const Pixel& in) {
      top = Combine(Fold::kMax, top, Read<T>(job.x.data, in.OffsetIn(job.x)));
    });
    return Write<T>(job.y.data, item, top);
  }
  const Wide<T> own = Read<T>(job.x.data, item);
  Wide<T> sum = 0;
  ForSpans(job.readers, Pixel::Of(job.x, item), [&](const Pixel& out) {
    bool first = own == Read<T>(job.y.data, out.OffsetIn(job.y));
    if (!first) return;
    ForSpans(job.windows, out, [&](const Pixel& in) {
      const int64_t at = in.OffsetIn(job.x);
      if (at < item && Read<T>(job.x.data, at) == own) first = false;
    });
    if (first) sum += Read<T>(job.dy, out.OffsetIn(job.y));
  });
  Write<T>(job.dx, item, sum);
}

}  // namespace oarlock::cuda
