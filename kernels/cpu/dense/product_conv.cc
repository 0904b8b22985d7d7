#include "kernels/cpu/dense/product_conv.h"

#include <algorithm>
#include <numeric>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/cpu/dense/patches.h"
#include "support/threads.h"

namespace oarlock {
namespace {

// The gradient of the input is a convolution too, of that of the output with the filter reversed.
Window Reversed(Window window) {
  std::swap(window.input_channels, window.output_channels);
  for (WindowAxis& axis : window.axes) {
    std::swap(axis.input, axis.output);
    axis.pad_before = axis.extent() - 1 - axis.pad_before;
    axis.pad_after = axis.extent() - 1 - axis.pad_after;
  }
  return window;
}

// The patches of all taps, in an input whose pixels are set `stride` apart.
struct InputMatrix {
  InputMatrix(const Window& window, int64_t stride)
      : patches(window, stride),
        width(window.axes[2].input),
        channels(window.input_channels),
        starts(patches.Starts()) {
    std::vector<int64_t> taps(window.taps());
    std::iota(taps.begin(), taps.end(), 0);
    elements = patches.Elements(taps, channels);
    if (patches.padded() || stride != channels)
      copy_bytes = patches.size() * int64_t{sizeof(float)};
  }

  // What the offsets refer to.
  const float* Prepare(const std::byte* input, std::byte* scratch) const {
    const auto* images = reinterpret_cast<const float*>(input);
    if (copy_bytes == 0) return images;
    auto* copy = reinterpret_cast<float*>(scratch);
    patches.Pad(copy, 0, [&](int64_t row, float* to) {
      for (int64_t i = 0; i < width; ++i)
        std::copy_n(images + (row * width + i) * channels, channels,
                    to + i * patches.pixel_stride());
    });
    return copy;
  }

  Patches patches;
  int64_t width;
  int64_t channels;
  std::vector<int64_t> starts;
  std::vector<int64_t> elements;
  int64_t copy_bytes = 0;
};

Routine Convolve(const Window& window, bool reversed) {
  const int64_t inputs = window.input_channels;
  const int64_t outputs = window.output_channels;
  const int64_t taps = window.taps();
  const InputMatrix left(window, inputs);
  const int64_t packed_bytes = PackedMatrix::ByteSize(taps * inputs, outputs);
  const auto run = [=](const std::byte* input, const std::byte* weights, std::byte* out,
                       std::byte* scratch) {
    const auto* filter = reinterpret_cast<const float*>(weights);
    PackedMatrix matrix(taps * inputs, outputs, reinterpret_cast<float*>(scratch));
    ParallelFor(taps, 1, [&](int64_t first, int64_t last, int) {
      for (int64_t tap = first; tap < last; ++tap) {
        reversed
            ? matrix.PackRows(tap * inputs, inputs, filter + taps - 1 - tap, outputs * taps, taps)
            : matrix.PackRows(tap * inputs, inputs, filter + tap, taps, inputs * taps);
      }
    });
    matrix.Multiply(
        std::ssize(left.starts),
        {left.Prepare(input, scratch + packed_bytes), 0, left.starts.data(), left.elements.data()},
        {reinterpret_cast<float*>(out), outputs});
    return absl::OkStatus();
  };
  return {run, packed_bytes + left.copy_bytes};
}

// The transposed patches times the gradient of the output, a block of pixels at a time.
Routine FilterGradient(const Window& window) {
  constexpr int64_t kBlock = 256;
  const int64_t inputs = window.input_channels;
  const int64_t outputs = window.output_channels;
  const int64_t taps = window.taps();
  // Each step of a product reads another pixel, and those must not share a few sets of the cache.
  const InputMatrix left(window, inputs % 32 == 0 ? inputs + 16 : inputs);
  const int64_t packed_bytes = PackedMatrix::ByteSize(kBlock, outputs);
  const int64_t sums_bytes = taps * inputs * outputs * int64_t{sizeof(float)};
  const auto run = [=](const std::byte* input, const std::byte* gradient, std::byte* out,
                       std::byte* scratch) {
    auto* sums = reinterpret_cast<float*>(scratch + packed_bytes);
    const float* images = left.Prepare(input, scratch + packed_bytes + sums_bytes);
    const auto pixels = std::ssize(left.starts);
    for (int64_t first = 0; first < pixels; first += kBlock) {
      PackedMatrix block(std::min(kBlock, pixels - first), outputs,
                         reinterpret_cast<float*>(scratch));
      block.Pack(reinterpret_cast<const float*>(gradient) + first * outputs, outputs, 1);
      block.Multiply(taps * inputs, {images, 0, left.elements.data(), left.starts.data() + first},
                     {sums, outputs, first > 0 ? sums : nullptr});
    }
    ParallelFor(inputs, GrainFor(taps * outputs), [&](int64_t first, int64_t last, int) {
      for (int64_t c = first; c < last; ++c) {
        for (int64_t o = 0; o < outputs; ++o) {
          for (int64_t tap = 0; tap < taps; ++tap)
            reinterpret_cast<float*>(out)[(o * inputs + c) * taps + tap] =
                sums[(tap * inputs + c) * outputs + o];
        }
      }
    });
    return absl::OkStatus();
  };
  return {run, packed_bytes + sums_bytes + left.copy_bytes};
}

}  // namespace

bool GainsFromProduct(const Window& window, ConvResult result) {
  // With fewer pixels, laying out the filter takes longer than is saved.
  constexpr int64_t kLeastPixels = 512;
  const auto is_reversible = [](const WindowAxis& axis) {
    return axis.stride == 1 && std::max(axis.pad_before, axis.pad_after) < axis.extent();
  };
  // This beats oneDNN's kernels for AVX2, but takes a tenth longer than those for AVX-512.
  if (Tiles().lanes != 8 || !window.channels_last || window.rank != 2 || window.groups != 1 ||
      window.batch * window.output_pixels() < kLeastPixels)
    return false;
  if (result == ConvResult::kInput) return std::ranges::all_of(window.axes, is_reversible);
  // The copy of the input pays only if each element is used often.
  return result == ConvResult::kOutput || window.taps() > 1 ||
         window.input_channels * window.output_channels >= 512 * 512;
}

Routine ProductConv(const Window& window, ConvResult result) {
  if (result == ConvResult::kFilter) return FilterGradient(window);
  return result == ConvResult::kInput ? Convolve(Reversed(window), true) : Convolve(window, false);
}

}  // namespace oarlock
