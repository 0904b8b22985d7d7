// Convolutions, transposed ones and their gradients: oneDNN for f32, and loops for the rest.
#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/onednn.h"

namespace oarlock {
namespace {

// Calls body(input pixel, output pixel, tap) for each such triple that lies inside the image.
template <typename Body>
void ForEachTap(const Window& window, const Body& body) {
  for (int64_t pixel = 0; pixel < window.output_pixels(); ++pixel) {
    for (int64_t tap = 0; tap < window.taps(); ++tap) {
      int64_t source = 0;
      int64_t stride = 1;
      bool inside = true;
      for (int64_t i = 2, pixels = pixel, taps = tap; i >= 0; --i) {
        const WindowAxis& axis = window.axes[i];
        const int64_t at = pixels % axis.output * axis.stride + taps % axis.kernel * axis.dilation -
                           axis.pad_before;
        inside = inside && at >= 0 && at < axis.input;
        source += at * stride;
        stride *= axis.input;
        pixels /= axis.output;
        taps /= axis.kernel;
      }
      if (inside) body(source, pixel, tap);
    }
  }
}

template <typename T>
void ConvLoops(const Window& window, ConvResult result, const T* a, const T* b, T* out) {
  const int64_t inputs = window.input_channels / window.groups;
  const int64_t outputs = window.output_channels / window.groups;
  const auto index = [&](int64_t n, int64_t c, int64_t channels, int64_t pixel, int64_t pixels) {
    return window.channels_last ? (n * pixels + pixel) * channels + c
                                : (n * channels + c) * pixels + pixel;
  };
  for (int64_t n = 0; n < window.batch; ++n) {
    ForEachTap(window, [&](int64_t source, int64_t pixel, int64_t tap) {
      for (int64_t o = 0; o < window.output_channels; ++o) {
        const int64_t y = index(n, o, window.output_channels, pixel, window.output_pixels());
        for (int64_t i = 0; i < inputs; ++i) {
          const int64_t x = index(n, o / outputs * inputs + i, window.input_channels, source,
                                  window.input_pixels());
          const int64_t w = (o * inputs + i) * window.taps() + tap;
          if (result == ConvResult::kOutput) out[y] += a[x] * b[w];
          if (result == ConvResult::kInput) out[x] += a[y] * b[w];
          if (result == ConvResult::kFilter) out[w] += a[x] * b[y];
        }
      }
    });
  }
}

// Paddle also lets a window hang over the end, and output_padding exceed the stride.
bool IsRegular(const WindowAxis& axis) {
  const int64_t room = axis.input + axis.pad_before + axis.pad_after - axis.extent();
  return room >= 0 && room / axis.stride + 1 == axis.output;
}

template <typename T>
absl::StatusOr<Routine> RoutineFor(const Window& window, const ConvStep& step) {
  const int64_t size = step.out.type.size();
  const bool empty = size == 0 || step.a.type.size() == 0 || step.b.type.size() == 0;
  if (std::is_same_v<T, float> && !empty && std::ranges::all_of(window.axes, IsRegular)) {
    return OneDnnConv(window, step.computes, step.b.constant);
  }
  return Routine{[=, computes = step.computes](const std::byte* a, const std::byte* b,
                                               std::byte* out, std::byte*) {
    std::fill_n(reinterpret_cast<T*>(out), size, T{0});
    if (empty) return absl::OkStatus();
    ConvLoops(window, computes, reinterpret_cast<const T*>(a), reinterpret_cast<const T*>(b),
              reinterpret_cast<T*>(out));
    return absl::OkStatus();
  }};
}

template <typename T>
absl::StatusOr<Kernel> PrepareConv(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Convolution conv, ConvolutionOf(setup));
  std::vector<std::pair<ConvStep, Routine>> steps;
  int64_t scratch_bytes = 0;
  for (const ConvStep& step : conv.steps) {
    OARLOCK_ASSIGN_OR_RETURN(const Routine routine, RoutineFor<T>(conv.window, step));
    scratch_bytes = std::max(scratch_bytes, routine.scratch_bytes);
    steps.emplace_back(step, routine);
  }
  const int64_t scratch = setup.ReserveWorkspace(scratch_bytes);
  return Kernel([=](KernelArgs& args) {
    for (const auto& [step, routine] : steps) {
      OARLOCK_RETURN_IF_ERROR(routine.run(args.In(step.a), args.In(step.b), args.Out(step.out),
                                          args.workspace(scratch)));
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  const KernelFactory factory =
      ByFloatType({"Input", "Filter", "Output@GRAD"}, PrepareConv<float>, PrepareConv<double>);
  for (const char* type : {"conv2d", "depthwise_conv2d", "conv3d"}) {
    for (const char* suffix : {"", "_grad", "_transpose", "_transpose_grad"}) {
      RegisterKernel(Device::kCpu, absl::StrCat(type, suffix), factory);
    }
  }
}

}  // namespace oarlock
