// Convolutions, pooling and resizing, and their gradients.
#include "kernels/geometry/windows.h"

#include "kernels/cuda/ops/images.h"
#include "kernels/geometry/resize.h"

namespace oarlock::cuda {
namespace {

using enum Images::Side;

absl::Status WriteConv(StagedKernel& staged) {
  OARLOCK_ASSIGN_OR_RETURN(const Convolution conv, ConvolutionOf(staged.setup));
  for (const auto& [computes, a, b, out] : conv.steps) {
    if (out.type.size() == 0 || a.type.size() == 0 || b.type.size() == 0) {
      staged.Then(Filling(out, 0));
      continue;
    }
    OARLOCK_ASSIGN_OR_RETURN(const Images images, Images::Of(staged, conv.window, false));
    const auto call = [&](ConvKind kind, std::vector<Place> arrays) {
      staged.Then(Calling(staged.setup, std::move(arrays), [&](Driver& driver, Routine*& routine) {
        return driver.PlanConv(images.shape(), kind, routine);
      }));
    };
    if (computes == ConvResult::kOutput) {
      const Place x = images.Read(kInput, a);
      images.Write(kOutput, out, [&](const Place& y) { call(ConvKind::kOutput, {x, b, y}); });
    } else if (computes == ConvResult::kInput) {
      const Place dy = images.Read(kOutput, a);
      images.Write(kInput, out, [&](const Place& dx) { call(ConvKind::kInput, {dy, b, dx}); });
    } else {
      call(ConvKind::kFilter, {images.Read(kInput, a), images.Read(kOutput, b), out});
    }
  }
  return absl::OkStatus();
}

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
  if (maximum && setup.Bool("adaptive")) return Unsupported("cuDNN has no adaptive maximum");
  OARLOCK_ASSIGN_OR_RETURN(const Images images, Images::Of(staged, window, true));
  if (!maximum && (images.pads_itself() || setup.Bool("adaptive")))
    return BlendAxes(staged, dy ? dy : x, out, AverageWeights(window, spans), bool{dy});

  const PoolKind kind = maximum                   ? PoolKind::kMax
                        : setup.Bool("exclusive") ? PoolKind::kAverageOfImage
                                                  : PoolKind::kAverageWithPadding;
  std::vector<Batched> arrays = {{images.Read(kInput, x, std::numeric_limits<float>::lowest())}};
  if (dy) {
    arrays.push_back({images.Read(kOutput, setup.In("Out"))});
    arrays.push_back({images.Read(kOutput, dy)});
  }
  images.Write(dy ? kInput : kOutput, out, [&](const Place& target) {
    arrays.push_back({target});
    SlidingShape shape = images.shape();
    InParts(shape.batch, arrays, [&](int64_t count, std::vector<Place> places) {
      shape.batch = static_cast<int>(count);
      staged.Then(Calling(setup, std::move(places), [&](Driver& driver, Routine*& routine) {
        return driver.PlanPool(shape, kind, bool{dy}, routine);
      }));
    });
  });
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
  for (const char* type : {"conv2d", "depthwise_conv2d", "conv3d"}) {
    for (const char* suffix : {"", "_grad", "_transpose", "_transpose_grad"})
      Register(absl::StrCat(type, suffix), "Input Filter Output@GRAD", WriteConv);
  }
  Register("prim.conv", "X", WriteConv);
  Register("pool2d pool2d_grad pool3d pool3d_grad", "X Out Out@GRAD", WritePool);
  for (std::string_view method : {"nearest", "linear", "bilinear", "trilinear", "bicubic"}) {
    for (std::string_view suffix : {"_interp", "_interp_v2"}) {
      RegisterSingle(absl::StrCat(method, suffix), "Out", WriteResize);
      RegisterSingle(absl::StrCat(method, suffix, "_grad"), "X@GRAD", WriteResize);
    }
  }
}

}  // namespace oarlock::cuda
