// Pooling and its gradients. A channels-first image is a batch of images with one channel each.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/simd/channels.h"
#include "kernels/geometry/windows.h"
#include "support/threads.h"

namespace oarlock {
namespace {

class Pooling {
 public:
  Pooling(const OpView& op, const Window& window)
      : images(window.batch * (window.channels_last ? 1 : window.input_channels)),
        channels(window.channels_last ? window.input_channels : 1),
        pixels(window.input_pixels()),
        strides_{window.axes[1].input * window.axes[2].input * channels,
                 window.axes[2].input * channels, channels},
        spans_(PoolSpans(op, window)) {}

  // Calls body(box, its first input element, output element, divisor) for each output pixel.
  // Neighbouring boxes overlap, so threads that write to them must take `whole_images`.
  template <typename Body>
  void ForEachBox(bool whole_images, const Body& body) const {
    const auto height = std::ssize(spans_[1]);
    const auto width = std::ssize(spans_[2]);
    const int64_t rows = std::ssize(spans_[0]) * height;
    const int64_t step = whole_images ? rows : 1;
    const int64_t grain = GrainFor(pixels * channels * step / rows);
    ParallelFor(images * rows / step, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t row = first * step; row < last * step; ++row) {
        const Span& z = spans_[0][row % rows / height];
        const Span& y = spans_[1][row % height];
        const int64_t start =
            row / rows * pixels * channels + z.start * strides_[0] + y.start * strides_[1];
        int64_t output = row * width * channels;
        for (const Span& x : spans_[2]) {
          body(PixelBox{{z.count, y.count, x.count}, strides_}, start + x.start * channels, output,
               z.weight * y.weight * x.weight);
          output += channels;
        }
      }
    });
  }

  const int64_t images;
  const int64_t channels;
  const int64_t pixels;

 private:
  std::array<int64_t, 3> strides_;
  Spans spans_;
};

template <typename T>
Kernel GlobalAverage(KernelSetup& setup, const Pooling& pooling, const Operand& x,
                     const Result& out) {
  const int64_t channels = pooling.channels;
  const int64_t pixels = pooling.pixels;
  // Threads share an image by its pixels, as they did when they wrote it, so that each reads from
  // its own cache.
  const int64_t wanted = std::min(ThreadCount() / pooling.images, pixels / GrainFor(channels));
  const int64_t parts = std::max<int64_t>(wanted, 1);
  const int64_t partial = parts > 1 ? Reserve<T>(setup, pooling.images * parts * channels) : -1;
  return [=, images = pooling.images, &kernels = Channels<T>()](KernelArgs& args) {
    T* means = args.Out<T>(out);
    T* sums = parts > 1 ? args.workspace<T>(partial) : means;
    const int64_t grain = parts > 1 ? 1 : GrainFor(pixels * channels);
    ParallelFor(images * parts, grain, [&](int64_t first, int64_t last, int) {
      for (int64_t part = first; part < last; ++part) {
        const int64_t start = part * pixels / parts;
        const int64_t count = (part + 1) * pixels / parts - start;
        kernels.sum(channels == 1 ? ChannelLayout{1, 1, count} : ChannelLayout{count, channels, 1},
                    0, channels, args.In<T>(x) + start * channels, sums + part * channels);
      }
    });
    for (int64_t image = 0; parts > 1 && image < images; ++image) {
      kernels.sum({parts, channels, 1}, 0, channels, sums + image * parts * channels,
                  means + image * channels);
    }
    for (int64_t i = 0; i < images * channels; ++i) means[i] /= static_cast<T>(pixels);
    return absl::OkStatus();
  };
}

template <typename T>
absl::StatusOr<Kernel> PreparePool(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PoolWindow(setup));
  OARLOCK_ASSIGN_OR_RETURN(const bool maximum, TakesMaximum(setup));
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  if (!out || out.type.size() == 0) return ZeroResults({});
  const Pooling pooling(setup, window);
  if (!maximum && CoversImage(PoolSpans(setup, window), window))
    return GlobalAverage<T>(setup, pooling, x, out);
  return Kernel([=, &kernels = Channels<T>()](KernelArgs& args) {
    pooling.ForEachBox(false, [&](const PixelBox& box, int64_t i, int64_t o, int64_t divisor) {
      if (maximum) return kernels.max_pool(box, args.In<T>(x) + i, args.Out<T>(out) + o);
      kernels.average_pool(box, args.In<T>(x) + i, static_cast<T>(divisor), args.Out<T>(out) + o);
    });
    return absl::OkStatus();
  });
}

template <typename T>
absl::StatusOr<Kernel> PreparePoolGrad(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PoolWindow(setup));
  OARLOCK_ASSIGN_OR_RETURN(const bool maximum, TakesMaximum(setup));
  const Operand x = setup.In("X");
  const Operand y = setup.In("Out");
  const Operand grad = setup.In("Out@GRAD");
  const Result out = setup.Out("X@GRAD");
  if (!out || grad.type.size() == 0) return ZeroResults({out});
  return Kernel([=, pooling = Pooling(setup, window), &kernels = Channels<T>()](KernelArgs& args) {
    const T* dy = args.In<T>(grad);
    T* dx = args.Out<T>(out);
    std::fill_n(dx, out.type.size(), T{0});
    pooling.ForEachBox(true, [&](const PixelBox& box, int64_t i, int64_t o, int64_t divisor) {
      if (!maximum) return kernels.average_pool_grad(box, dy + o, static_cast<T>(divisor), dx + i);
      kernels.max_pool_grad(box, args.In<T>(x) + i, args.In<T>(y) + o, dy + o, dx + i);
    });
    return absl::OkStatus();
  });
}

template <typename T>
absl::StatusOr<Kernel> PrepareIndexedPool(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PoolWindow(setup));
  const Operand input = setup.In("X");
  const Result out = setup.Out("Out");
  const Result mask = setup.Out("Mask");
  if (window.channels_last) return Unsupported("data_format=NHWC is not supported");
  if (input.type.size() == 0) return Unsupported("the image is empty");
  return Kernel([=, pooling = Pooling(setup, window)](KernelArgs& args) {
    const T* x = args.In<T>(input);
    pooling.ForEachBox(false, [&](const PixelBox& box, int64_t start, int64_t o, int64_t) {
      T top = std::numeric_limits<float>::lowest();
      int64_t place = -1;
      for (int64_t z = 0; z < box.counts[0]; ++z) {
        for (int64_t y = 0; y < box.counts[1]; ++y) {
          const int64_t row = start + z * box.strides[0] + y * box.strides[1];
          for (int64_t i = row; i < row + box.counts[2]; ++i) {
            if (place < 0 || (!(x[i] <= top) && !std::isnan(top))) top = x[place = i];
          }
        }
      }
      if (out) args.Out<T>(out)[o] = top;
      if (mask)
        args.Out<int32_t>(mask)[o] = place < 0 ? -1 : static_cast<int32_t>(place % pooling.pixels);
    });
    return absl::OkStatus();
  });
}

void Register(std::string_view type, KernelFactory for_float, KernelFactory for_double) {
  RegisterKernel(
      Device::kCpu, type,
      ByFloatType({"X", "Out", "Out@GRAD"}, std::move(for_float), std::move(for_double)));
}

}  // namespace

OARLOCK_KERNELS {
  for (const std::string pool : {"pool2d", "pool3d"}) {
    const std::string indexed = "max_" + pool + "_with_index";
    Register(pool, PreparePool<float>, PreparePool<double>);
    Register(pool + "_grad", PreparePoolGrad<float>, PreparePoolGrad<double>);
    Register(indexed, PrepareIndexedPool<float>, PrepareIndexedPool<double>);
  }
}

}  // namespace oarlock
