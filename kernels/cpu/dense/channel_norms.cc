// batch_norm, group_norm, instance_norm, affine_channel and their gradients.
#include <algorithm>

#include "ir/graph.h"
#include "ir/schema.h"
#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/normalizer.h"
#include "ops/paddle/normalization.h"

namespace oarlock {
namespace {

// The slots that these ops and their gradients share.
template <typename T>
struct Norm {
  Norm(KernelSetup& setup, std::string_view output)
      : x(setup.In("X")),
        scale(setup.In("Scale")),
        bias(setup.In("Bias")),
        dy(setup.In(absl::StrCat(output, "@GRAD"))),
        relu(setup.type().starts_with("batch_norm_relu")),
        residual(setup.In("Residual")),
        addend(setup.In("Addend")),
        activated(relu ? setup.In("Y") : Operand()),
        gated(setup.Out("Gated")),
        y(setup.Out(output)),
        dx(setup.Out("X@GRAD")),
        dscale(setup.Out("Scale@GRAD")),
        dbias(setup.Out("Bias@GRAD")),
        epsilon(setup.op().schema()->FindDeclared("epsilon")
                    ? static_cast<T>(setup.Float("epsilon"))
                    : 0),
        layout(ChannelLayoutOf(setup)),
        scratch(Reserve<T>(setup, Normalizer<T>::ScratchSize(layout.channels))) {}

  void ClearTotals(KernelArgs& args) const {
    for (const Result& total : {dscale, dbias}) {
      if (total) std::fill_n(args.Out<T>(total), layout.channels, T{0});
    }
  }

  // The op or its gradient, from element `start` on, once the statistics are set.
  void Finish(KernelArgs& args, Normalizer<T>& normalizer, bool fixed, int64_t start = 0) const {
    const T* data = args.In<T>(x) + start;
    const auto out = [&](const Result& result) {
      return result ? args.Out<T>(result) + start : nullptr;
    };
    if (!dy) {
      return normalizer.Normalize(data, args.In<T>(scale), args.In<T>(bias), args.In<T>(residual),
                                  relu, out(y));
    }
    normalizer.Differentiate(data, args.In<T>(scale), args.In<T>(dy) + start,
                             {args.In<T>(activated), args.In<T>(addend), out(gated)}, fixed,
                             out(dx), args.Out<T>(dscale), args.Out<T>(dbias));
  }

  Operand x, scale, bias, dy;
  bool relu;
  Operand residual, addend, activated;
  Result gated, y, dx, dscale, dbias;
  T epsilon;
  ChannelLayout layout;
  int64_t scratch;
};

template <typename T>
absl::StatusOr<Kernel> PrepareBatchNorm(KernelSetup& setup) {
  const Norm<T> op(setup, "Y");
  const bool running = UsesRunningStatistics(setup);
  const std::array statistics = {setup.In("Mean"), setup.In("Variance")};
  const std::array updated = {setup.Out("MeanOut"), setup.Out("VarianceOut")};
  const std::array saved = {setup.Out("SavedMean"), setup.Out("SavedVariance")};
  const Operand given_momentum = setup.In("MomentumTensor");
  OARLOCK_REQUIRE(!given_momentum || given_momentum.type.dtype() == DType::kF32,
                  "MomentumTensor must be f32");
  const auto fixed_momentum = static_cast<float>(setup.Float("momentum"));
  const int64_t channels = op.layout.channels;
  const int64_t bytes = channels * int64_t{sizeof(T)};
  // Paddle passes a batch of one value through, and learns nothing from it.
  const bool passes = op.layout.size() == 0 || (!running && op.layout.size() == channels);
  if (passes && op.relu) return Unsupported("the batch has one value at most");
  return Kernel([=](KernelArgs& args) {
    if (passes) {
      if (op.y) CopyBytes(args.Out(op.y), args.In(op.x), op.x.type.byte_size());
      for (int i = 0; i < 2; ++i) {
        if (updated[i]) CopyBytes(args.Out(updated[i]), args.In(statistics[i]), bytes);
        if (saved[i]) std::fill_n(args.Out<T>(saved[i]), channels, T{0});
      }
      return absl::OkStatus();
    }
    Normalizer<T> normalizer(op.layout, 1, args.workspace<T>(op.scratch));
    const std::array<T*, 2> measured = {normalizer.mean(), normalizer.variance()};
    if (!running) normalizer.Measure(args.In<T>(op.x));
    const T momentum = given_momentum ? *args.In<float>(given_momentum) : fixed_momentum;
    for (int i = 0; i < 2; ++i) {
      const T* old = args.In<T>(statistics[i]);
      if (running) CopyBytes(measured[i], old, bytes);
      for (int64_t c = 0; updated[i] && c < channels; ++c) {
        args.Out<T>(updated[i])[c] = old[c] * momentum + measured[i][c] * (1 - momentum);
      }
    }
    normalizer.Invert(op.epsilon);
    if (saved[0]) CopyBytes(args.Out(saved[0]), normalizer.mean(), bytes);
    if (saved[1]) CopyBytes(args.Out(saved[1]), normalizer.inverse_deviation(), bytes);
    op.Finish(args, normalizer, running);
    return absl::OkStatus();
  });
}

template <typename T>
absl::StatusOr<Kernel> PrepareBatchNormGrad(KernelSetup& setup) {
  const Norm<T> op(setup, "Y");
  const bool running = UsesRunningStatistics(setup);
  const Operand mean = setup.In(running ? "Mean" : "SavedMean");
  const Operand spread = setup.In(running ? "Variance" : "SavedVariance");
  OARLOCK_REQUIRE(mean && spread, "the inputs Mean and Variance are missing");
  const int64_t bytes = op.layout.channels * int64_t{sizeof(T)};
  const bool passes = op.layout.size() == 0 || (!running && op.layout.size() == op.layout.channels);
  if (passes && op.relu) return Unsupported("the batch has one value at most");
  return Kernel([=](KernelArgs& args) {
    op.ClearTotals(args);
    if (passes) {
      if (op.dx) CopyBytes(args.Out(op.dx), args.In(op.dy), op.dy.type.byte_size());
      return absl::OkStatus();
    }
    Normalizer<T> normalizer(op.layout, 1, args.workspace<T>(op.scratch));
    CopyBytes(normalizer.mean(), args.In(mean), bytes);
    CopyBytes(running ? normalizer.variance() : normalizer.inverse_deviation(), args.In(spread),
              bytes);
    if (running) normalizer.Invert(op.epsilon);
    op.Finish(args, normalizer, running);
    return absl::OkStatus();
  });
}

// group_norm saves the variance. instance_norm has a group for each channel, and saves the inverse
// of the deviation.
template <typename T>
absl::StatusOr<Kernel> PrepareSampleNorm(KernelSetup& setup) {
  const Norm<T> op(setup, "Y");
  const bool instance = setup.type().starts_with("instance");
  const std::string_view mean_slot = instance ? "SavedMean" : "Mean";
  const std::string_view spread_slot = instance ? "SavedVariance" : "Variance";
  const std::array given = {setup.In(mean_slot), setup.In(spread_slot)};
  const std::array saved = {setup.Out(mean_slot), setup.Out(spread_slot)};
  if (op.layout.size() == 0) return ZeroResults({op.dscale, op.dbias, saved[0], saved[1]});
  const int64_t samples = op.x.type.dim(0);
  const ChannelLayout sample = {op.layout.outer / samples, op.layout.channels, op.layout.inner};
  const int64_t groups = instance ? sample.channels : setup.Int("groups");
  const int64_t group_size = sample.channels / groups;
  // Its gradient is 0, of which the kernel would leave a rounding error over sqrt(epsilon).
  if (sample.size() == groups) return Unsupported("a group has only one element");
  return Kernel([=](KernelArgs& args) {
    op.ClearTotals(args);
    Normalizer<T> normalizer(sample, group_size, args.workspace<T>(op.scratch));
    const std::array<T*, 2> statistics = {
        normalizer.mean(), instance ? normalizer.inverse_deviation() : normalizer.variance()};
    for (int64_t n = 0; n < samples; ++n) {
      if (!op.dy) normalizer.Measure(args.In<T>(op.x) + n * sample.size());
      for (int i = 0; op.dy && i < 2; ++i) {
        for (int64_t c = 0; c < sample.channels; ++c) {
          statistics[i][c] = args.In<T>(given[i])[n * groups + c / group_size];
        }
      }
      if (!op.dy || !instance) normalizer.Invert(op.epsilon);
      for (int i = 0; i < 2; ++i) {
        for (int64_t group = 0; saved[i] && group < groups; ++group) {
          args.Out<T>(saved[i])[n * groups + group] = statistics[i][group * group_size];
        }
      }
      op.Finish(args, normalizer, /*fixed=*/false, n * sample.size());
    }
    return absl::OkStatus();
  });
}

template <typename T>
absl::StatusOr<Kernel> PrepareAffineChannel(KernelSetup& setup) {
  const Norm<T> op(setup, "Out");
  if (op.layout.size() == 0) return ZeroResults({op.dscale, op.dbias});
  return Kernel([=](KernelArgs& args) {
    op.ClearTotals(args);
    Normalizer<T> normalizer(op.layout, 1, args.workspace<T>(op.scratch));
    std::fill_n(normalizer.mean(), op.layout.channels, T{0});
    std::fill_n(normalizer.inverse_deviation(), op.layout.channels, T{1});
    op.Finish(args, normalizer, /*fixed=*/true);
    return absl::OkStatus();
  });
}

void Register(std::string_view type, KernelFactory for_float, KernelFactory for_double) {
  RegisterKernel(Device::kCpu, type,
                 ByFloatType({"X", "Scale", "Bias", "Mean", "Variance", "SavedMean",
                              "SavedVariance", "Y@GRAD", "Out@GRAD"},
                             std::move(for_float), std::move(for_double)));
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"batch_norm", "batch_norm_relu"})
    Register(type, PrepareBatchNorm<float>, PrepareBatchNorm<double>);
  for (const char* type : {"batch_norm_grad", "batch_norm_relu_gradients"})
    Register(type, PrepareBatchNormGrad<float>, PrepareBatchNormGrad<double>);
  for (const char* type :
       {"group_norm", "group_norm_grad", "instance_norm", "instance_norm_grad"}) {
    Register(type, PrepareSampleNorm<float>, PrepareSampleNorm<double>);
  }
  for (const char* type : {"affine_channel", "affine_channel_grad"}) {
    Register(type, PrepareAffineChannel<float>, PrepareAffineChannel<double>);
  }
}

}  // namespace oarlock
