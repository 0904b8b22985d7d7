// Channels-last depthwise convolution.
#include <algorithm>

#include "kernels/cpu/dense/packed_conv.h"
#include "kernels/cpu/dense/simd/depthwise.h"
#include "support/threads.h"

namespace oarlock {

Kernel DepthwiseConv(const KernelSetup& setup, const PackedConv& conv) {
  const WindowAxis y = conv.window.axes[1];
  const WindowAxis x = conv.window.axes[2];
  const int64_t channels = conv.window.groups;
  const int64_t taps = conv.window.taps();
  const int64_t stride = SpreadStride(channels);
  // A window that hangs over the end has more padding there than the op states.
  const DepthwiseShape shape = {
      channels,     x.input,
      x.output,     x.kernel,
      x.stride,     x.dilation,
      x.pad_before, (x.output - 1) * x.stride + x.extent() - x.pad_before - x.input};
  const DepthwiseKernel kernel = ChooseDepthwise(shape);
  const int64_t tile_elements = y.kernel * kernel.pixels * x.stride * channels;
  const int64_t tiles = (x.output + kernel.pixels - 1) / kernel.pixels;
  PackedStorage storage(setup, conv.Layout("depthwise"),
                        (taps + 1) * stride * int64_t{sizeof(float)}, conv.filter, conv.bias,
                        conv.operands.scales());
  return [=](KernelArgs& args) mutable {
    const float* packed = storage.Get(args, [&](float* memory) {
      // Such a filter is too small to be worth keeping in fewer bits.
      std::vector<float> filter(channels * taps);
      ConvertElements(conv.filter.type.dtype(), args.In(conv.filter), DType::kF32, filter.data(),
                      channels * taps);
      const auto* scales = args.In<float>(conv.operands.scales());
      for (int64_t c = 0; c < channels; ++c) {
        float* column = memory + c;
        for (int64_t tap = 0; tap < taps; ++tap) {
          const float weight = filter[c * taps + tap];
          column[tap * stride] = scales ? weight * scales[c] / 127 : weight;
        }
        column[taps * stride] = conv.bias ? args.In<float>(conv.bias)[c] : 0;
      }
    });
    const auto compute = [&](int64_t row, int64_t left, int64_t right) {
      const int64_t row_size = x.input * channels;
      const int64_t top = row % y.output * y.stride - y.pad_before;
      int64_t first = 0;
      int64_t last = y.kernel;
      while (first < last && top + first * y.dilation < 0) ++first;
      while (first < last && top + (last - 1) * y.dilation >= y.input) --last;
      const int64_t input_row = row / y.output * y.input + top + first * y.dilation;
      kernel.compute({.shape = shape,
                      .first_pixel = left,
                      .last_pixel = std::min(right, x.output),
                      .input = args.In<float>(conv.input) + input_row * row_size,
                      .input_stride = y.dilation * row_size,
                      .rows = last - first,
                      .weights = packed + first * x.kernel * stride,
                      .bias = packed + taps * stride,
                      .weight_stride = stride,
                      .out = args.Out<float>(conv.output) + row * x.output * channels,
                      .epilogue = conv.epilogue});
    };
    const auto compute_all = [&](int64_t first_row, int64_t last_row, int64_t first_tile,
                                 int64_t last_tile) {
      // A wide image goes in strips, whose rows stay in the cache until the window has passed them.
      constexpr int64_t kStripElements = 32 << 10;
      const int64_t count = last_tile - first_tile;
      const int64_t strips = std::clamp<int64_t>(count * tile_elements / kStripElements, 1, count);
      const auto edge = [&](int64_t i) {
        return (first_tile + count * i / strips) * kernel.pixels;
      };
      for (int64_t strip = 0; strip < strips; ++strip) {
        for (int64_t row = first_row; row < last_row; ++row)
          compute(row, edge(strip), edge(strip + 1));
      }
    };
    // A thread takes the same pixels as in the products before and after.
    const int64_t rows = conv.window.batch * y.output;
    const int64_t tile_work = kernel.pixels * channels * taps / 4;
    if (conv.SharesColumns()) {
      ParallelFor(tiles, GrainFor(rows * tile_work),
                  [&](int64_t first, int64_t last, int) { compute_all(0, rows, first, last); });
    } else {
      ParallelFor(rows, GrainFor(tiles * tile_work),
                  [&](int64_t first, int64_t last, int) { compute_all(first, last, 0, tiles); });
    }
    return absl::OkStatus();
  };
}

}  // namespace oarlock
