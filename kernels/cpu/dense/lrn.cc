// Local response normalisation across channels, and its gradient.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/normalizer.h"
#include "kernels/cpu/threads.h"

namespace oarlock {
namespace {

// Calls body(element, first, last) for each element; its neighbours, itself among them, lie from
// `first` to `last` inclusive at steps of `layout.inner`.
template <typename Body>
void ForEachNeighbourhood(const ChannelLayout& layout, int64_t reach, const Body& body) {
  ParallelFor(layout.size(), GrainFor(16), [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t c = i / layout.inner % layout.channels;
      body(i, i - std::min(reach, c) * layout.inner,
           i + std::min(reach, layout.channels - 1 - c) * layout.inner);
    }
  });
}

absl::StatusOr<Kernel> PrepareLrn(KernelSetup& setup) {
  const Operand input = setup.In("X");
  const Result out = setup.Out("Out");
  const Result middle = setup.Out("MidOut");
  const ChannelLayout layout = ChannelLayoutOf(setup);
  const int64_t reach = setup.Int("n") / 2;
  const auto k = static_cast<float>(setup.Float("k"));
  const auto alpha = static_cast<float>(setup.Float("alpha"));
  const auto beta = static_cast<float>(setup.Float("beta"));
  return Kernel([=](KernelArgs& args) {
    const auto* x = args.In<float>(input);
    ForEachNeighbourhood(layout, reach, [&](int64_t i, int64_t first, int64_t last) {
      float sum = k;
      for (int64_t j = first; j <= last; j += layout.inner) sum += alpha * x[j] * x[j];
      if (middle) args.Out<float>(middle)[i] = sum;
      if (out) args.Out<float>(out)[i] = x[i] * std::pow(sum, -beta);
    });
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareLrnGrad(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Operand y = setup.In("Out");
  const Operand middle = setup.In("MidOut");
  const Operand grad = setup.In("Out@GRAD");
  const Result dx = setup.Out("X@GRAD");
  if (!dx) return ZeroResults({});
  const ChannelLayout layout = ChannelLayoutOf(setup);
  const int64_t reach = setup.Int("n") / 2;
  const auto beta = static_cast<float>(setup.Float("beta"));
  const float ratio = -2 * static_cast<float>(setup.Float("alpha")) * beta;
  return Kernel([=](KernelArgs& args) {
    const auto* sums = args.In<float>(middle);
    const auto* dy = args.In<float>(grad);
    ForEachNeighbourhood(layout, reach, [&](int64_t i, int64_t first, int64_t last) {
      float shared = 0;
      for (int64_t j = first; j <= last; j += layout.inner) {
        shared += dy[j] * args.In<float>(y)[j] / sums[j];
      }
      args.Out<float>(dx)[i] =
          dy[i] * std::pow(sums[i], -beta) + ratio * shared * args.In<float>(x)[i];
    });
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "lrn", ByFloatType({"X"}, PrepareLrn, nullptr));
  RegisterKernel(Device::kCpu, "lrn_grad",
                 ByFloatType({"X", "Out", "MidOut", "Out@GRAD"}, PrepareLrnGrad, nullptr));
}

}  // namespace oarlock
