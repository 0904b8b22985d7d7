// ShuffleNet's concat, shuffle and split of channels, in one sweep.
#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/simd/channels.h"
#include "support/threads.h"

namespace oarlock {
namespace {

absl::StatusOr<Kernel> PrepareShuffle(KernelSetup& setup) {
  const std::vector<Operand> inputs = setup.Ins("X");
  const std::vector<Result> outputs = setup.Outs("Out");
  const int64_t groups = setup.Int("groups");
  const int64_t input_width = inputs[0].type.dim(-1);
  if (inputs[0].type.size() == 0) return ZeroResults({});
  const int64_t pixels = inputs[0].type.size() / input_width;
  const int64_t channels = input_width * std::ssize(inputs);
  const int64_t width = channels / std::ssize(outputs);
  const bool pairs = groups == 2 && inputs.size() == 2 && width % 2 == 0;
  // The operand and channel of each channel of the results.
  std::vector<std::pair<int64_t, int64_t>> sources;
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t source = c % groups * (channels / groups) + c / groups;
    sources.emplace_back(source / input_width, source % input_width);
  }
  return Kernel([=, interleave = Channels<float>().interleave](KernelArgs& args) {
    ParallelFor(pixels, GrainFor(channels), [&](int64_t first, int64_t last, int) {
      for (int64_t pixel = first; pixel < last; ++pixel) {
        const auto from = [&](int64_t c) {
          return args.In<float>(inputs[sources[c].first]) + pixel * input_width + sources[c].second;
        };
        for (int64_t part = 0; part < std::ssize(outputs); ++part) {
          if (!outputs[part]) continue;
          float* out = args.Out<float>(outputs[part]) + pixel * width;
          if (pairs) {
            interleave(from(part * width), from(part * width + 1), width / 2, out);
            continue;
          }
          for (int64_t c = 0; c < width; ++c) out[c] = *from(part * width + c);
        }
      }
    });
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "shuffle_channels", ByFloatType({"X"}, PrepareShuffle, nullptr));
}

}  // namespace oarlock
