// Convolutions and their gradients, on cuDNN.
#include <numeric>

#include "kernels/cuda/ops/image.h"
#include "kernels/cuda/ops/staged_kernel.h"
#include "kernels/geometry/windows.h"

namespace oarlock::cuda {
namespace {

ConvShape ShapeOf(const Window& window, DType dtype, ConvKind kind) {
  ConvShape shape{dtype, window.rank};
  Convolve& conv = shape.conv;
  conv.x = ImageOf(window, window.batch, window.input_channels, &WindowAxis::input);
  conv.y = ImageOf(window, window.batch, window.output_channels, &WindowAxis::output);
  conv.w = ImageOf(window, window.output_channels, window.input_channels / window.groups,
                   &WindowAxis::kernel);
  conv.kind = kind;
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = window.axes[i];
    conv.stride[i] = axis.stride;
    conv.dilation[i] = axis.dilation;
    conv.padding[i] = axis.pad_before;
    // Any padding in this range gives the output. Most engines want as much after as before.
    const int64_t least =
        (axis.output - 1) * axis.stride + axis.extent() - axis.input - axis.pad_before;
    shape.padding_after[i] = std::clamp(axis.pad_before, least, least + axis.stride - 1);
  }
  return shape;
}

// The arrays are in the order of ConvKind.
absl::Status Convolving(StagedKernel& staged, const ConvShape& shape,
                        const std::vector<Place>& arrays) {
  const auto is_negative = [](int64_t padding) { return padding < 0; };
  if (IsFloat(shape.dtype) && shape.dtype != DType::kF64 &&
      std::ranges::none_of(shape.conv.padding, is_negative) &&
      std::ranges::none_of(shape.padding_after, is_negative)) {
    OARLOCK_ASSIGN_OR_RETURN(Kernel call, Calling(staged.setup, shape, arrays));
    if (call) return staged.Then(std::move(call)), absl::OkStatus();
    staged.WarnOfRefusal("cuDNN");
  }
  staged.Then(Doing({shape.dtype}, arrays[2].size, arrays, [=](KernelArgs& args) {
    constexpr int kOrders[3][3] = {{0, 1, 2}, {2, 1, 0}, {0, 2, 1}};
    Convolve job = shape.conv;
    const auto [x, w, y] = kOrders[static_cast<int>(job.kind)];
    job.x.data = arrays[x].Address(args);
    job.w.data = arrays[w].Address(args);
    job.y.data = arrays[y].Address(args);
    return job;
  }));
  return absl::OkStatus();
}

// Paddle's filter always has its channels first, and cuDNN wants them where the images have theirs.
Selection ChannelsLast(const Dims& filter) {
  Dims order(filter.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return Selection::Whole(filter).Permuted(order);
}

absl::Status WriteConv(StagedKernel& staged) {
  OARLOCK_ASSIGN_OR_RETURN(const Convolution conv, ConvolutionOf(staged.setup));
  for (const auto& [computes, a, b, out] : conv.steps) {
    if (out.type.size() == 0 || a.type.size() == 0 || b.type.size() == 0) {
      staged.Then(Filling(out, 0));
      continue;
    }
    const ConvKind kind = computes == ConvResult::kOutput  ? ConvKind::kOutput
                          : computes == ConvResult::kInput ? ConvKind::kInput
                                                           : ConvKind::kFilter;
    std::vector<Place> arrays = {a, b, out};
    Place& slot = arrays[kind == ConvKind::kFilter ? 2 : 1];
    const Place filter = slot;
    const Selection turned = ChannelsLast(filter.dims);
    const Selection whole = Selection::Whole(turned.dims);
    const bool turns = conv.window.channels_last && !turned.RunOffset(filter.dtype);
    if (turns) slot = staged.Temporary(turned.dims, filter.dtype);
    if (turns && kind != ConvKind::kFilter) staged.Then(Copying(filter, turned, slot, whole));
    OARLOCK_RETURN_IF_ERROR(Convolving(staged, ShapeOf(conv.window, filter.dtype, kind), arrays));
    if (turns && kind == ConvKind::kFilter) staged.Then(Copying(slot, whole, filter, turned));
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"conv2d", "depthwise_conv2d", "conv3d"}) {
    for (const char* suffix : {"", "_grad", "_transpose", "_transpose_grad"})
      Register(absl::StrCat(type, suffix), "Input Filter Output@GRAD", WriteConv);
  }
  Register("prim.conv", "X Filter", WriteConv);
}

}  // namespace oarlock::cuda
