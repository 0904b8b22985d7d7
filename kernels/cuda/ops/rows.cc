// softmax, layer_norm and their gradients.
#include "kernels/cuda/launch.h"
#include "kernels/cuda/ops/staged_kernel.h"

namespace oarlock::cuda {
namespace {

absl::Status WriteSoftmax(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  const Operand grad = setup.In("Out@GRAD");
  const Operand x = setup.In(grad ? "Out" : "X");
  const Result out = setup.Out(grad ? "X@GRAD" : "Out");
  const bool logarithm = setup.type().starts_with("log");
  // A 0-D operand gives 1 or 0 whatever it holds.
  if (!out || x.type.size() == 0 || x.type.rank() == 0) {
    staged.Then(Filling(out, grad || logarithm ? 0 : 1));
    return absl::OkStatus();
  }
  OARLOCK_ASSIGN_OR_RETURN(const elementwise::Around shape,
                           elementwise::SplitAround(x.type.dims(), setup.Int("axis")));
  staged.Then(!grad ? Softmaxing(x, out, shape, logarithm) : Kernel([=](KernelArgs& args) {
    const SoftmaxGradient gradient{args.In<float>(x),
                                   args.In<float>(grad),
                                   args.Out<float>(out),
                                   {shape.length, shape.inner},
                                   logarithm};
    Rows(args.stream(), gradient, shape.outer * shape.inner, gradient.shape.width());
    return absl::OkStatus();
  }));
  return absl::OkStatus();
}

struct Layers {
  explicit Layers(const KernelSetup& setup)
      : x(setup.In("X")),
        scale(setup.In("Scale")),
        epsilon(static_cast<float>(setup.Float("epsilon"))),
        rows(Product(x.type.dims(), 0, setup.Int("begin_norm_axis"))),
        length(Product(x.type.dims(), setup.Int("begin_norm_axis"), x.type.rank())) {}

  Operand x;
  Operand scale;
  float epsilon;
  int64_t rows;
  int64_t length;
};

absl::Status WriteLayerNorm(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  OARLOCK_REQUIRE(setup.Out("Y"), "the output Y is missing");
  staged.Then([op = Layers(setup), bias = setup.In("Bias"), y = setup.Out("Y"),
               means = setup.Out("Mean"), variances = setup.Out("Variance")](KernelArgs& args) {
    Rows(args.stream(),
         LayerNorm{args.In<float>(op.x), args.In<float>(op.scale), args.In<float>(bias),
                   args.Out<float>(y), args.Out<float>(means), args.Out<float>(variances),
                   op.length, op.epsilon},
         op.rows, DivideUp(op.length, kLanes));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status WriteLayerNormGradient(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  const Layers op(setup);
  const Operand grad = setup.In("Y@GRAD");
  const Operand means = setup.In("Mean");
  const Operand variances = setup.In("Variance");
  const auto per_row = [&](const Place& place) { return staged.In(place.As({op.rows, 1})); };
  // These go first, since X@GRAD may take the place of Y@GRAD.
  staged.Over({op.rows, op.length});
  const Expr dy = staged.In(grad);
  staged.Reduce(
      Place(setup.Out("Scale@GRAD")).As({op.length}),
      dy * (staged.In(op.x) - per_row(means)) * Apply("rsqrt", {per_row(variances) + op.epsilon}));
  staged.Reduce(Place(setup.Out("Bias@GRAD")).As({op.length}), dy);
  staged.Then([=, dx = setup.Out("X@GRAD")](KernelArgs& args) {
    Rows(args.stream(),
         LayerNormGradient{args.In<float>(op.x), args.In<float>(op.scale), args.In<float>(means),
                           args.In<float>(variances), args.In<float>(grad), args.Out<float>(dx),
                           op.length, op.epsilon},
         dx ? op.rows : 0, DivideUp(op.length, kLanes));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  Register("softmax softmax_grad log_softmax log_softmax_grad", "X Out Out@GRAD", WriteSoftmax);
  Register("layer_norm", "X Scale Bias", WriteLayerNorm);
  Register("layer_norm_grad", "X Scale Mean Variance Y@GRAD", WriteLayerNormGradient);
}

}  // namespace oarlock::cuda
