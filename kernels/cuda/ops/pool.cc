// Pooling and resizing, and their gradients.
#include "kernels/cuda/ops/image.h"
#include "kernels/cuda/ops/lines.h"
#include "kernels/geometry/resize.h"
#include "kernels/geometry/windows.h"

namespace oarlock::cuda {
namespace {

// Any average is separable, also an adaptive one and one whose last window hangs over the edge.
std::vector<AxisWeights> AverageWeights(const Window& window, const Spans& spans) {
  std::vector<AxisWeights> axes;
  for (int i = 3 - window.rank; i < 3; ++i) {
    AxisWeights& axis = axes.emplace_back(i + window.rank - (window.channels_last ? 2 : 1),
                                          window.axes[i].input, window.axes[i].output);
    for (int32_t target = 0; target < axis.target_length; ++target) {
      const auto [start, count, weight] = spans[i][target];
      for (auto source = static_cast<int32_t>(start); source < start + count; ++source)
        axis.weights.push_back({target, source, 1 / static_cast<float>(weight)});
    }
  }
  return axes;
}

void WriteMaxPool(StagedKernel& staged, const Window& window, const Spans& spans,
                  const Place& out) {
  std::vector<MaxPool::Span> table;  // For each axis, the windows and then the readers.
  for (const auto& [axis, windows] : llvm::zip(window.axes, spans)) {
    std::vector<MaxPool::Span> readers(axis.input, {INT32_MAX, 0});
    for (int32_t output = 0; output < axis.output; ++output) {
      const auto begin = static_cast<int32_t>(windows[output].start);
      table.push_back({begin, begin + static_cast<int32_t>(windows[output].count)});
      for (int32_t input = begin; input < table.back().end; ++input)
        readers[input] = {std::min(readers[input].begin, output), output + 1};
    }
    llvm::append_range(table, readers);
  }
  const Place x = staged.setup.In("X");
  const Place dy = staged.setup.In("Out@GRAD");
  const Place y = dy ? Place(staged.setup.In("Out")) : out;
  staged.Then(
      Doing({x.dtype}, out.size, {x, y, dy, dy ? out : Place()},
            [=, table = Table(std::span<const MaxPool::Span>(table))](KernelArgs& args) mutable {
              MaxPool job{ImageOf(window, window.batch, window.input_channels, &WindowAxis::input),
                          ImageOf(window, window.batch, window.input_channels, &WindowAxis::output),
                          dy.Address(args), out.Address(args)};
              job.x.data = x.Address(args);
              job.y.data = y.Address(args);
              const auto* next = table.On<MaxPool::Span>(args.stream());
              for (int i = 0; i < 3; ++i) {
                job.windows[i] = std::exchange(next, next + window.axes[i].output);
                job.readers[i] = std::exchange(next, next + window.axes[i].input);
              }
              return job;
            }));
}

absl::Status WritePool(StagedKernel& staged) {
  KernelSetup& setup = staged.setup;
  OARLOCK_ASSIGN_OR_RETURN(const Window window, PoolWindow(setup));
  OARLOCK_ASSIGN_OR_RETURN(const bool maximum, TakesMaximum(setup));
  const Place x = setup.In("X");
  const Place dy = setup.In("Out@GRAD");
  const Place out = setup.Out(dy ? "X@GRAD" : "Out");
  if (!out || out.size == 0 || (dy && dy.size == 0)) {
    staged.Then(Filling(out, 0));
    return absl::OkStatus();
  }
  const Spans spans = PoolSpans(setup, window);
  if (!maximum && CoversImage(spans, window)) {
    const auto pixels = static_cast<double>(window.input_pixels());
    staged.Over(x.dims);
    dy ? staged.Out(out, staged.In(dy) / pixels)
       : staged.Reduce(out, staged.In(x), elementwise::Fold::kSum, pixels);
    return absl::OkStatus();
  }
  const auto is_empty = [](const std::vector<Span>& axis) {
    return std::ranges::any_of(axis, [](const Span& span) { return span.weight <= 0; });
  };
  if (x.size == 0 || (!maximum && std::ranges::any_of(spans, is_empty)))
    return Unsupported("a window holds no pixel");
  if (!IsFloat(x.dtype) || window.input_pixels() > INT32_MAX)
    return Unsupported("this form goes through the body");
  if (!maximum) return BlendAxes(staged, dy ? dy : x, out, AverageWeights(window, spans), bool{dy});
  WriteMaxPool(staged, window, spans, out);
  return absl::OkStatus();
}

absl::Status WriteResize(StagedKernel& staged, const Place& out) {
  const KernelSetup& setup = staged.setup;
  OARLOCK_ASSIGN_OR_RETURN(const std::vector<ResizeTaps> all_taps, ResizeTapsOf(setup));
  std::vector<AxisWeights> axes;
  for (const ResizeTaps& taps : all_taps) {
    AxisWeights& axis = axes.emplace_back(taps.axis, setup.Input("X").dim(taps.axis), taps.length);
    for (size_t i = 0; i < taps.sources.size(); ++i)
      axis.weights.push_back(
          {static_cast<int32_t>(i / taps.count), taps.sources[i], taps.weights[i]});
  }
  const bool gradient = setup.Has("Out@GRAD");
  return BlendAxes(staged, setup.In(gradient ? "Out@GRAD" : "X"), out, std::move(axes), gradient);
}

}  // namespace

OARLOCK_KERNELS {
  Register("pool2d pool2d_grad pool3d pool3d_grad", "X Out Out@GRAD", WritePool);
  for (std::string_view method : {"nearest", "linear", "bilinear", "trilinear", "bicubic"}) {
    for (std::string_view suffix : {"_interp", "_interp_v2"}) {
      RegisterSingle(absl::StrCat(method, suffix), "Out", WriteResize);
      RegisterSingle(absl::StrCat(method, suffix, "_grad"), "X@GRAD", WriteResize);
    }
  }
}

}  // namespace oarlock::cuda
