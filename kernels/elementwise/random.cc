// Random numbers and dropout. With a seed of its own, an op gives the floats that Paddle does,
// so the engine and the distributions are the standard library's, and run on one thread.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cpu/threads.h"
#include "kernels/cuda/launch.h"
#include "kernels/elementwise/builder.h"

namespace oarlock::elementwise {
namespace {

using Engine = std::mt19937_64;

Engine EngineFor(int64_t seed, KernelArgs& args) {
  return Engine(seed != 0 ? seed : args.NextSeed());
}

// `draw(engine, out, count)` is called with a pointer to float or double.
template <typename Draw>
absl::StatusOr<Kernel> PrepareFloats(KernelSetup& setup, Draw draw) {
  const Result out = setup.Out("Out");
  KernelBuilder kernel(setup, out.type);
  if (!out) return kernel.Finish();
  if (!IsFloat(out.type.dtype()))
    return Unsupported("element type ", out.type.dtype(), " is not supported");
  const bool narrows = out.type.dtype() != kernel.dtype();
  const Place target = narrows ? kernel.Temporary(out.type.dims()) : out;
  kernel.Then([=, seed = setup.Int("seed")](KernelArgs& args) {
    Engine engine = EngineFor(seed, args);
    if (target.dtype == DType::kF32) {
      draw(engine, target.Data<float>(args), target.size);
    } else {
      draw(engine, target.Data<double>(args), target.size);
    }
    return absl::OkStatus();
  });
  if (narrows) kernel.Out(out, kernel.In(target));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareUniform(KernelSetup& setup) {
  const double low = setup.FloatFrom("min").value_or(0);
  const double high = setup.FloatFrom("max").value_or(0);
  const int64_t diagonal = setup.Int("diag_num");
  const int64_t step = setup.Int("diag_step") + 1;
  const double value = setup.Float("diag_val");
  OARLOCK_REQUIRE(
      diagonal <= 0 || (step >= 1 && diagonal - 1 < (setup.Output("Out").size() + step - 1) / step),
      "a diagonal of ", diagonal, " does not fit in ", setup.Output("Out"));
  return PrepareFloats(setup, [=]<typename T>(Engine& engine, T* out, int64_t count) {
    // Scaled here, since the library leaves reversed bounds undefined.
    std::uniform_real_distribution<T> uniform;
    const T start = low;
    const T width = static_cast<T>(high) - start;
    std::generate_n(out, count, [&] { return uniform(engine) * width + start; });
    for (int64_t i = 0; i < diagonal; ++i) out[i * step] = value;
  });
}

absl::StatusOr<Kernel> PrepareNormal(KernelSetup& setup) {
  const double mean = setup.Float("mean");
  const double deviation = setup.Float("std");
  return PrepareFloats(setup, [=]<typename T>(Engine& engine, T* out, int64_t count) {
    std::normal_distribution<T> normal;  // Scaled here, since a deviation may be zero.
    std::generate_n(out, count, [&] {
      return normal(engine) * static_cast<T>(deviation) + static_cast<T>(mean);
    });
  });
}

// The start of the series, then Halley's method. For |y| up to erf(sqrt(2)).
template <typename T>
T InverseErf(T y) {
  constexpr T kSlope = 2 * std::numbers::inv_sqrtpi_v<T>;
  const T z = y / kSlope;
  T x = z + z * z * z / 3 + 7 * z * z * z * z * z / 30;
  for (T change = 1; std::abs(change) > T{1e-3}; x -= change) {
    const T error = std::erf(x) - y;
    change = error / (kSlope * std::exp(-x * x) + x * error);
  }
  return x;
}

// Within two deviations of the mean.
absl::StatusOr<Kernel> PrepareTruncatedNormal(KernelSetup& setup) {
  const double mean = setup.Float("mean");
  const double scale = setup.Float("std") * std::numbers::sqrt2;
  return PrepareFloats(setup, [=]<typename T>(Engine& engine, T* out, int64_t count) {
    const T limit = std::erf(std::numbers::sqrt2);
    std::uniform_real_distribution<T> uniform(-limit, limit);
    std::generate_n(out, count, [&] { return InverseErf(uniform(engine)) * scale + mean; });
  });
}

// `draw(engine, out, count)` is called with a pointer to int64_t.
template <typename Draw>
absl::StatusOr<Kernel> PrepareIntegers(KernelSetup& setup, Draw draw) {
  const Result out = setup.Out("Out");
  KernelBuilder kernel(setup, out.type.WithDType(DType::kI64));
  if (!out) return kernel.Finish();
  const Place drawn = kernel.Temporary(out.type.dims());
  kernel.Then([=, seed = setup.Int("seed")](KernelArgs& args) {
    Engine engine = EngineFor(seed, args);
    draw(engine, drawn.Data<int64_t>(args), drawn.size);
    return absl::OkStatus();
  });
  kernel.Out(out, kernel.In(drawn));
  return kernel.Finish();
}

absl::StatusOr<Kernel> PrepareRandomIntegers(KernelSetup& setup) {
  const int64_t low = setup.Int("low");
  const int64_t high = setup.Int("high");
  OARLOCK_REQUIRE(low < high, "low is ", low, ", not less than high, ", high);
  return PrepareIntegers(setup, [=](Engine& engine, int64_t* out, int64_t count) {
    std::uniform_int_distribution<int64_t> uniform(low, high - 1);
    std::generate_n(out, count, [&] { return uniform(engine); });
  });
}

absl::StatusOr<Kernel> PreparePermutation(KernelSetup& setup) {
  return PrepareIntegers(setup, [](Engine& engine, int64_t* out, int64_t count) {
    std::iota(out, out + count, 0);
    std::shuffle(out, out + count, engine);
  });
}

absl::StatusOr<Kernel> PrepareSeed(KernelSetup& setup) {
  return PrepareIntegers(setup, [seed = setup.Int("seed")](Engine& engine, int64_t* out, int64_t) {
    *out = seed != 0 ? seed : static_cast<int64_t>(engine() >> 33);
  });
}

absl::StatusOr<Kernel> PrepareBernoulli(KernelSetup& setup) {
  KernelBuilder kernel(setup, "X");
  const Place drawn = kernel.Temporary(setup.Input("X").dims(), DType::kF32);
  kernel.Then([=](KernelArgs& args) {
    Engine engine(args.NextSeed());
    std::uniform_real_distribution<float> uniform;
    std::generate_n(drawn.Data<float>(args), drawn.size, [&] { return uniform(engine); });
    return absl::OkStatus();
  });
  kernel.Out("Out", kernel.In(drawn) < kernel.In("X"));
  return kernel.Finish();
}

// The seed is the op's own or its operand's. If it is 0, there is no sequence of Paddle's to match.
Kernel DrawingMask(const KernelSetup& setup, const Place& mask, float probability) {
  const int64_t fixed = setup.Bool("fix_seed") ? setup.Int("seed") : 0;
  const auto threshold = static_cast<uint64_t>(std::ldexp(probability, 32));
  return [=, given = setup.In("Seed"), device = setup.device()](KernelArgs& args) {
    int64_t seed = fixed;
    if (given) Convert(given.type.dtype(), args.In(given), DType::kI64, &seed, 1);
    cuda::DrawMask draw{mask.Data<uint8_t>(args), mask.size, threshold};
    const int64_t quads = cuda::DivideUp(mask.size, cuda::kLanes);
    if (seed != 0) {
      Engine engine(seed);
      std::uniform_real_distribution<float> uniform;
      std::generate_n(draw.mask, mask.size, [&] { return uniform(engine) >= probability; });
    } else if (device == Device::kCuda) {
      draw.seed = cuda::Stream::Of(args.stream()).Carry(args.NextSeed());
      cuda::Map(args.stream(), draw, quads);
    } else {
      draw.seed = {args.NextSeed()};
      ParallelFor(quads, 8 << 10, [&](int64_t begin, int64_t end, int) {
        for (int64_t quad = begin; quad < end; ++quad) draw(quad);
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
  OARLOCK_REQUIRE(probability >= 0 && probability <= 1, "dropout_prob is ", probability,
                  ", not from 0 to 1");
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
  const Term kept = upscales && probability < 1 ? kernel.In(in) / (1 - probability) : kernel.In(in);
  kernel.Out(out, forward ? Where(kernel.In(mask), kept, 0) : kept * kernel.In(mask));
  return kernel.Finish();
}

}  // namespace

OARLOCK_KERNELS {
  for (const std::string suffix : {"", "_batch_size_like"}) {
    RegisterKernel(Device::kCpu, "uniform_random" + suffix, PrepareUniform);
    RegisterKernel(Device::kCpu, "gaussian_random" + suffix, PrepareNormal);
  }
  RegisterKernel(Device::kCpu, "truncated_gaussian_random", PrepareTruncatedNormal);
  RegisterKernel(Device::kCpu, "randint", PrepareRandomIntegers);
  RegisterKernel(Device::kCpu, "randperm", PreparePermutation);
  RegisterKernel(Device::kCpu, "seed", PrepareSeed);
  RegisterKernel(Device::kCpu, "bernoulli", PrepareBernoulli);
  RegisterForAllDevices("dropout", PrepareDropout);
  RegisterForAllDevices("dropout_grad", PrepareDropout);
}

}  // namespace oarlock::elementwise
