// layer_norm and its gradient.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/simd/lines.h"
#include "support/threads.h"

namespace oarlock {
namespace {

struct LayerNorm {
  explicit LayerNorm(const KernelSetup& setup)
      : x(setup.In("X")),
        scale(setup.In("Scale")),
        epsilon(setup.Float("epsilon")),
        rows(Product(x.type.dims(), 0, setup.Int("begin_norm_axis"))),
        width(Product(x.type.dims(), setup.Int("begin_norm_axis"), x.type.rank())) {}

  Operand x;
  Operand scale;
  double epsilon;
  int64_t rows;
  int64_t width;
};

template <typename T>
absl::StatusOr<Kernel> PrepareLayerNorm(KernelSetup& setup) {
  const LayerNorm op(setup);
  const Operand bias = setup.In("Bias");
  const Result y = setup.Out("Y");
  const Result means = setup.Out("Mean");
  const Result variances = setup.Out("Variance");
  OARLOCK_REQUIRE(y, "the output Y is missing");
  return Kernel([=, &lines = Lines<T>()](KernelArgs& args) {
    ParallelFor(op.rows, GrainFor(op.width), [&](int64_t first, int64_t last, int) {
      for (int64_t row = first; row < last; ++row) {
        T mean;
        T variance;
        lines.layer_norm(args.In<T>(op.x) + row * op.width, args.In<T>(op.scale), args.In<T>(bias),
                         static_cast<T>(op.epsilon), op.width, args.Out<T>(y) + row * op.width,
                         mean, variance);
        if (means) args.Out<T>(means)[row] = mean;
        if (variances) args.Out<T>(variances)[row] = variance;
      }
    });
    return absl::OkStatus();
  });
}

template <typename T>
absl::StatusOr<Kernel> PrepareLayerNormGrad(KernelSetup& setup) {
  const LayerNorm op(setup);
  const Operand grad = setup.In("Y@GRAD");
  const Operand means = setup.In("Mean");
  const Operand variances = setup.In("Variance");
  const Result dx = setup.Out("X@GRAD");
  const std::array<Result, 2> totals = {setup.Out("Scale@GRAD"), setup.Out("Bias@GRAD")};
  // Each thread sums its own part of the two totals.
  const int64_t parts = 2 * int64_t{ThreadCount()};
  const int64_t scratch = Reserve<T>(setup, parts * op.width);
  return Kernel([=, &lines = Lines<T>()](KernelArgs& args) {
    T* sums = args.workspace<T>(scratch);
    std::fill_n(sums, parts * op.width, T{0});
    ParallelFor(op.rows, GrainFor(op.width), [&](int64_t first, int64_t last, int thread) {
      T* own = sums + 2 * op.width * thread;
      for (int64_t row = first; row < last; ++row) {
        const int64_t start = row * op.width;
        const T factor = 1 / std::sqrt(args.In<T>(variances)[row] + static_cast<T>(op.epsilon));
        lines.layer_norm_grad(args.In<T>(op.x) + start, args.In<T>(op.scale),
                              args.In<T>(grad) + start, args.In<T>(means)[row], factor, op.width,
                              dx ? args.Out<T>(dx) + start : nullptr, own, own + op.width);
      }
    });
    for (int64_t part = 0; part < parts; ++part) {
      T* total = args.Out<T>(totals[part % 2]);
      for (int64_t i = 0; total && i < op.width; ++i) {
        total[i] = (part < 2 ? 0 : total[i]) + sums[part * op.width + i];
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterKernel(
      Device::kCpu, "layer_norm",
      ByFloatType({"X", "Scale", "Bias"}, PrepareLayerNorm<float>, PrepareLayerNorm<double>));
  RegisterKernel(Device::kCpu, "layer_norm_grad",
                 ByFloatType({"X", "Scale", "Bias", "Mean", "Variance", "Y@GRAD"},
                             PrepareLayerNormGrad<float>, PrepareLayerNormGrad<double>));
}

}  // namespace oarlock
