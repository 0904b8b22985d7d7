#include "kernels/geometry/windows.h"

#include <algorithm>

namespace oarlock {
namespace {

std::vector<Span> SpansOf(const WindowAxis& axis, bool adaptive, bool exclusive) {
  std::vector<Span> spans;
  for (int64_t i = 0; i < axis.output; ++i) {
    int64_t begin = i * axis.stride - axis.pad_before;
    // Paddle 2 and 3 take the first padding for both sides here, and models were trained so.
    int64_t end = std::min(begin + axis.kernel, axis.input + axis.pad_before);
    if (adaptive) {
      begin = i * axis.input / axis.output;
      end = ((i + 1) * axis.input + axis.output - 1) / axis.output;
    }
    const int64_t start = std::max<int64_t>(begin, 0);
    const int64_t count = std::min(end, axis.input) - start;
    spans.push_back({std::min(start, axis.input), count, exclusive ? count : end - begin});
  }
  return spans;
}

absl::StatusOr<Convolution> PrimitiveConvolution(const KernelSetup& setup) {
  const ConvStep step = {ConvResult::kOutput, setup.In("X"), setup.In("Filter"), setup.Out("Out")};
  const Type x = step.a.type;
  if (x.rank() > 5 || !step.out)
    return Unsupported("it has more than 3 spatial axes, or no result");
  Window window = {std::max(x.rank() - 2, 2), false, x.dim(0), x.dim(1), step.b.type.dim(0),
                   setup.Int("groups")};
  for (int axis = 2; axis < x.rank(); ++axis) {
    window.axes[axis + 3 - x.rank()] = {x.dim(axis), step.out.type.dim(axis), step.b.type.dim(axis),
                                        setup.Ints("strides")[axis - 2],
                                        setup.Ints("dilations")[axis - 2]};
  }
  return Convolution{window, {step}};
}

}  // namespace

absl::StatusOr<Convolution> ConvolutionOf(const KernelSetup& setup) {
  if (setup.type() == "prim.conv") return PrimitiveConvolution(setup);
  OARLOCK_RETURN_IF_ERROR(RefuseFusedActivation(setup));
  if (AddsBias(setup)) return Unsupported("the input Bias is not supported");
  const bool transposed = IsTransposed(setup);
  const Operand input = setup.In("Input");
  const Operand filter = setup.In("Filter");
  const Operand grad = setup.In("Output@GRAD");
  OARLOCK_ASSIGN_OR_RETURN(const Window window, transposed ? TransposedConvWindow(setup, input.type)
                                                           : ConvWindow(setup, input.type));
  const ConvResult forward = transposed ? ConvResult::kInput : ConvResult::kOutput;
  const ConvResult backward = transposed ? ConvResult::kOutput : ConvResult::kInput;
  std::vector<ConvStep> steps = {{forward, input, filter, setup.Out("Output")},
                                 {backward, grad, filter, setup.Out("Input@GRAD")},
                                 {ConvResult::kFilter, transposed ? grad : input,
                                  transposed ? input : grad, setup.Out("Filter@GRAD")}};
  std::erase_if(steps, [](const ConvStep& step) { return !step.out; });
  return Convolution{window, std::move(steps)};
}

Spans PoolSpans(const OpView& op, const Window& window) {
  const bool adaptive = op.Bool("adaptive");
  Spans spans;
  for (int i = 0; i < 3; ++i) spans[i] = SpansOf(window.axes[i], adaptive, op.Bool("exclusive"));
  return spans;
}

bool CoversImage(const Spans& spans, const Window& window) {
  return std::ranges::equal(
      spans, window.axes, [](const std::vector<Span>& own, const WindowAxis& axis) {
        return own.size() == 1 && own[0].count == axis.input && own[0].weight == axis.input;
      });
}

}  // namespace oarlock
