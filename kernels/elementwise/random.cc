// Random numbers and dropout. With a seed of its own, an op gives the floats that Paddle does,
// so the engine and the distributions are the standard library's, and run on one thread.
#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cuda/stages.h"
#include "kernels/elementwise/builder.h"
#include "kernels/formulas/random_bits.h"
#include "support/threads.h"

namespace oarlock::elementwise {
namespace {

using Engine = std::mt19937_64;

// `draw(seed, out, count)` is called with the op's seed or the run's, and with floats or doubles.
template <typename Draw>
absl::StatusOr<Kernel> PrepareFloats(KernelSetup& setup, Draw draw) {
  const Result out = setup.Out("Out");
  KernelBuilder kernel(setup, out.type);
  if (!out) return kernel.Finish();
  if (!IsFloat(out.type.dtype()))
    return Unsupported("element type ", out.type.dtype(), " is not supported");
  const bool narrows = out.type.dtype() != kernel.dtype();
  const Place target = narrows ? kernel.Temporary(out.type.dims()) : out;
  kernel.Then([=, own = setup.Int("seed")](KernelArgs& args) {
    const uint64_t seed = own != 0 ? own : args.NextSeed();
    if (target.dtype == DType::kF32) {
      draw(seed, target.Data<float>(args), target.size);
    } else {
      draw(seed, target.Data<double>(args), target.size);
    }
    return absl::OkStatus();
  });
  if (narrows) kernel.Out(out, kernel.In(target));
  return kernel.Finish();
}

// Without a seed of its own, it gives the numbers of prim.random.
absl::StatusOr<Kernel> PrepareUniform(KernelSetup& setup) {
  if (setup.Int("seed") != 0 || setup.Int("diag_num") > 0 ||
      setup.Output("Out").dtype() != DType::kF32)
    return Unsupported("it needs f32, and neither a seed nor a diagonal");
  const auto start = static_cast<float>(setup.FloatFrom("min").value_or(0));
  const float width = static_cast<float>(setup.FloatFrom("max").value_or(0)) - start;
  return PrepareFloats(setup, [=](uint64_t seed, auto* out, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      out[i] = static_cast<float>(RandomWord(seed, i) >> 8) * 0x1p-24F * width + start;
  });
}

absl::StatusOr<Kernel> PrepareNormal(KernelSetup& setup) {
  const double mean = setup.Float("mean");
  const double deviation = setup.Float("std");
  return PrepareFloats(setup, [=]<typename T>(uint64_t seed, T* out, int64_t count) {
    Engine engine(seed);
    std::normal_distribution<T> normal;  // Scaled here, since a deviation may be zero.
    std::generate_n(out, count, [&] {
      return normal(engine) * static_cast<T>(deviation) + static_cast<T>(mean);
    });
  });
}

// The seed is the op's own or its operand's. If it is 0, there is no sequence of Paddle's to match.
Kernel DrawingMask(const KernelSetup& setup, const Place& mask, float probability) {
  const int64_t fixed = setup.Bool("fix_seed") ? setup.Int("seed") : 0;
  // The body compares the first 24 of the 32 bits.
  const auto threshold = static_cast<uint64_t>(std::ceil(std::ldexp(probability, 24))) << 8;
  if (setup.device() == Device::kCuda) {
    return cuda::Doing({}, cuda::DivideUp(mask.size, cuda::kLanes), {mask}, [=](KernelArgs& args) {
      return cuda::DrawMask{mask.Data<uint8_t>(args), mask.size, threshold,
                            cuda::Stream::Of(args.stream()).Carry(args.NextSeed())};
    });
  }
  return [=, given = setup.In("Seed")](KernelArgs& args) {
    int64_t seed = fixed;
    if (given) Convert(given.type.dtype(), args.In(given), DType::kI64, &seed, 1);
    auto* kept = mask.Data<uint8_t>(args);
    if (seed != 0) {
      Engine engine(seed);
      std::uniform_real_distribution<float> uniform;
      std::generate_n(kept, mask.size, [&] { return uniform(engine) >= probability; });
    } else {
      // Two elements share a draw.
      ParallelFor((mask.size + 1) / 2, 16 << 10,
                  [=, key = args.NextSeed(), size = mask.size](int64_t begin, int64_t end, int) {
                    for (auto i = static_cast<uint64_t>(2 * begin); i < 2 * end; i += 2) {
                      kept[i] = RandomWord(key, i) >= threshold;
                      if (i + 1 < size) kept[i + 1] = RandomWord(key, i + 1) >= threshold;
                    }
                  });
    }
    return absl::OkStatus();
  };
}

// The gradient is the same function, of the mask that the forward op drew.
absl::StatusOr<Kernel> PrepareDropout(KernelSetup& setup) {
  const bool forward = setup.type() == "dropout";
  const Operand in = setup.In(forward ? "X" : "Out@GRAD");
  const Result out = setup.Out(forward ? "Out" : "X@GRAD");
  const auto probability = static_cast<float>(setup.FloatFrom("dropout_prob").value_or(0));
  const bool upscales = setup.String("dropout_implementation") == "upscale_in_train";
  KernelBuilder kernel(setup, in.type);
  if (setup.Bool("is_test")) {
    kernel.Out(out,
               upscales || probability == 0 ? kernel.In(in) : kernel.In(in) * (1 - probability));
    return kernel.Finish();
  }
  Place mask = setup.In("Mask");
  if (forward) {
    mask = setup.Out("Mask") ? setup.Out("Mask") : kernel.Temporary(in.type.dims(), DType::kU8);
    const bool seeded = setup.Has("Seed") || (setup.Bool("fix_seed") && setup.Int("seed") != 0);
    kernel.Then(DrawingMask(setup, mask, probability), seeded ? Device::kCpu : setup.device());
  }
  const Expr kept = upscales && probability < 1 ? kernel.In(in) / (1 - probability) : kernel.In(in);
  kernel.Out(out, forward ? Where(kernel.In(mask), kept, 0) : kept * kernel.In(mask));
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(Device::kCpu, "uniform_random", PrepareUniform);
  RegisterKernel(Device::kCpu, "gaussian_random", PrepareNormal);
  // A body cannot take a seed from an operand.
  RegisterKernel(Device::kReference, "dropout", [](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    if (!setup.Has("Seed")) return Unsupported("its body serves");
    return PrepareDropout(setup);
  });
  RegisterForAllDevices("dropout", PrepareDropout);
  RegisterForAllDevices("dropout_grad", PrepareDropout);
}

}  // namespace oarlock::elementwise
