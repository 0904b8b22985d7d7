// Convolutions, transposed ones and their gradients, in f32 and mostly in oneDNN.
#include <algorithm>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/onednn.h"
#include "kernels/cpu/dense/product_conv.h"

namespace oarlock {
namespace {

// Paddle also lets a window hang over the end, and output_padding exceed the stride.
bool IsRegular(const WindowAxis& axis) {
  const int64_t room = axis.input + axis.pad_before + axis.pad_after - axis.extent();
  return room >= 0 && room / axis.stride + 1 == axis.output;
}

// With a strided window of one pixel and less than a vector of channels, oneDNN's gradient of the
// filter depends on what lay in memory before.
bool IsMiscomputed(const Window& window) {
  constexpr int64_t kWidestVector = 16;
  const auto is_strided = [](const WindowAxis& axis) { return axis.stride > 1; };
  return window.taps() == 1 && std::ranges::any_of(window.axes, is_strided) &&
         window.input_channels / window.groups < kWidestVector;
}

absl::StatusOr<Kernel> PrepareConv(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const Convolution conv, ConvolutionOf(setup));
  std::vector<std::pair<ConvStep, Routine>> steps;
  int64_t scratch_bytes = 0;
  for (const ConvStep& step : conv.steps) {
    const bool empty = !step.out.type.size() || !step.a.type.size() || !step.b.type.size();
    if (empty || !std::ranges::all_of(conv.window.axes, IsRegular))
      return Unsupported("oneDNN takes no empty tensor, and no window that hangs over the image");
    const bool by_product = !step.b.constant && GainsFromProduct(conv.window, step.computes);
    if (!by_product && step.computes == ConvResult::kFilter && IsMiscomputed(conv.window))
      return Unsupported("oneDNN's gradient of this filter is wrong");
    OARLOCK_ASSIGN_OR_RETURN(const Routine routine,
                             by_product ? ProductConv(conv.window, step.computes)
                                        : OneDnnConv(conv.window, step.computes, step.b.constant,
                                                     setup.target().weights));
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
  RegisterKernel(Device::kCpu, "prim.conv", ByFloatType({"X"}, PrepareConv, nullptr));
  const KernelFactory factory =
      ByFloatType({"Input", "Filter", "Output@GRAD"}, PrepareConv, nullptr);
  for (const char* type : {"conv2d", "depthwise_conv2d", "conv3d"}) {
    for (const char* suffix : {"", "_grad", "_transpose", "_transpose_grad"}) {
      RegisterKernel(Device::kCpu, absl::StrCat(type, suffix), factory);
    }
  }
}

}  // namespace oarlock
