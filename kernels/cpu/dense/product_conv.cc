#include "kernels/cpu/dense/product_conv.h"

#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/packed_matrix.h"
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

int64_t Padded(const WindowAxis& axis) { return axis.pad_before + axis.input + axis.pad_after; }

// The input as a matrix with a row for each output pixel, in which pixels lie `stride` apart.
struct Patches {
  Patches(const Window& window, int64_t stride) : window(window), stride(stride) {
    const auto& [z, y, x] = window.axes;
    for (int64_t row = 0; row < window.batch * y.output; ++row) {
      const int64_t line = row / y.output * Padded(y) + row % y.output * y.stride;
      for (int64_t column = 0; column < x.output; ++column)
        starts.push_back((line * Padded(x) + column * x.stride) * stride);
    }
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      const int64_t pixel = tap / x.kernel * y.dilation * Padded(x) + tap % x.kernel * x.dilation;
      for (int64_t c = 0; c < window.input_channels; ++c) elements.push_back(pixel * stride + c);
    }
    if (Padded(y) != y.input || Padded(x) != x.input || stride != window.input_channels)
      copy_bytes = window.batch * Padded(y) * Padded(x) * stride * int64_t{sizeof(float)};
  }

  // What the offsets refer to.
  const float* Prepare(const std::byte* input, std::byte* scratch) const {
    const auto* images = reinterpret_cast<const float*>(input);
    if (copy_bytes == 0) return images;
    auto* copy = reinterpret_cast<float*>(scratch);
    const auto& [z, y, x] = window.axes;
    const int64_t channels = window.input_channels;
    const int64_t row_size = Padded(x) * stride;
    ParallelFor(
        window.batch * Padded(y), GrainFor(row_size), [&](int64_t first, int64_t last, int) {
          for (int64_t row = first; row < last; ++row) {
            float* to = copy + row * row_size;
            if (const int64_t line = row % Padded(y) - y.pad_before; line >= 0 && line < y.input) {
              to = std::fill_n(to, x.pad_before * stride, 0.0F);
              const float* from = images + (row / Padded(y) * y.input + line) * x.input * channels;
              for (int64_t i = 0; i < x.input; ++i, to += stride)
                std::copy_n(from + i * channels, channels, to);
            }
            std::fill(to, copy + (row + 1) * row_size, 0.0F);
          }
        });
    return copy;
  }

  Window window;
  int64_t stride;
  std::vector<int64_t> starts;    // By output pixel.
  std::vector<int64_t> elements;  // By tap and channel.
  int64_t copy_bytes = 0;
};

Routine Convolve(const Window& window, bool reversed) {
  const int64_t inputs = window.input_channels;
  const int64_t outputs = window.output_channels;
  const int64_t taps = window.taps();
  const Patches patches(window, inputs);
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
    matrix.Multiply(std::ssize(patches.starts),
                    {patches.Prepare(input, scratch + packed_bytes), 0, patches.starts.data(),
                     patches.elements.data()},
                    {reinterpret_cast<float*>(out), outputs});
    return absl::OkStatus();
  };
  return {run, packed_bytes + patches.copy_bytes};
}

// The transposed patches times the gradient of the output, a block of pixels at a time.
Routine FilterGradient(const Window& window) {
  constexpr int64_t kBlock = 256;
  const int64_t inputs = window.input_channels;
  const int64_t outputs = window.output_channels;
  const int64_t taps = window.taps();
  // Each step of a product reads another pixel, and those must not share a few sets of the cache.
  const Patches patches(window, inputs % 32 == 0 ? inputs + 16 : inputs);
  const int64_t packed_bytes = PackedMatrix::ByteSize(kBlock, outputs);
  const int64_t sums_bytes = taps * inputs * outputs * int64_t{sizeof(float)};
  const auto run = [=](const std::byte* input, const std::byte* gradient, std::byte* out,
                       std::byte* scratch) {
    auto* sums = reinterpret_cast<float*>(scratch + packed_bytes);
    const float* images = patches.Prepare(input, scratch + packed_bytes + sums_bytes);
    const auto pixels = std::ssize(patches.starts);
    for (int64_t first = 0; first < pixels; first += kBlock) {
      PackedMatrix block(std::min(kBlock, pixels - first), outputs,
                         reinterpret_cast<float*>(scratch));
      block.Pack(reinterpret_cast<const float*>(gradient) + first * outputs, outputs, 1);
      block.Multiply(taps * inputs,
                     {images, 0, patches.elements.data(), patches.starts.data() + first},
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
  return {run, packed_bytes + sums_bytes + patches.copy_bytes};
}

}  // namespace

bool GainsFromProduct(const Window& window, ConvResult result) {
  // With fewer pixels, laying out the filter takes longer than is saved.
  constexpr int64_t kLeastPixels = 512;
  const auto is_reversible = [](const WindowAxis& axis) {
    return axis.stride == 1 && std::max(axis.pad_before, axis.pad_after) < axis.extent();
  };
  // These were measured beside oneDNN's kernels for AVX2. It has another family for AVX-512.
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
