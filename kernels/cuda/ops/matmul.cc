// Matrix products and their gradients, on cuBLASLt.
#include "kernels/cuda/ops/staged_kernel.h"
#include "kernels/geometry/products.h"

namespace oarlock::cuda {
namespace {

struct Epilogue {
  Place bias;
  Place residual;
  bool relu = false;
};

// cuBLASLt has one stride for a batch, so an operand that repeats along only some axes is spread.
Place WithOneStride(StagedKernel& staged, const Place& operand, Dims own, Dims batch) {
  if (Product(own) == 1 || own == batch) return operand;
  batch.push_back(operand.size / Product(own));
  own.push_back(batch.back());
  const Place spread = staged.Temporary(batch);
  staged.Then(Copying(operand, Selection::Broadcast(own, batch), spread, Selection::Whole(batch)));
  return spread;
}

// Read by columns, a row-major matrix is its transpose, and out' = y' x'.
absl::Status Multiply(StagedKernel& staged, const MatrixProduct& p, const Place& x, const Place& y,
                      const Place& out, const Epilogue& epilogue = {}) {
  if (!out || out.size == 0) return absl::OkStatus();
  if (p.k == 0 && !epilogue.bias && !epilogue.residual) {
    staged.Then(Filling(out, 0));
    return absl::OkStatus();
  }
  GemmShape shape{.m = p.n,
                  .n = p.m,
                  .k = p.k,
                  .batch = Product(p.batch),
                  .transpose_a = p.transpose_y,
                  .transpose_b = p.transpose_x,
                  .repeat_a = Product(p.y_batch) == 1,
                  .repeat_b = Product(p.x_batch) == 1,
                  .has_c = bool{epilogue.residual},
                  .has_bias = bool{epilogue.bias},
                  .relu = epilogue.relu,
                  .alpha = static_cast<float>(p.alpha)};
  if (p.k == 0 || std::max({shape.m, shape.n, shape.k}) > INT32_MAX)
    return Unsupported("cuBLASLt takes no product of this size");
  const Batched arrays[] = {{WithOneStride(staged, y, p.y_batch, p.batch), shape.repeat_a},
                            {WithOneStride(staged, x, p.x_batch, p.batch), shape.repeat_b},
                            {epilogue.residual},
                            {epilogue.bias, /*repeats=*/true},
                            {out}};
  InParts(shape.batch, arrays, [&](int64_t count, std::vector<Place> places) {
    shape.batch = count;
    staged.Then(Calling(staged.setup, std::move(places), [&](Driver& driver, Routine*& call) {
      return driver.PlanGemm(shape, call);
    }));
  });
  return absl::OkStatus();
}

absl::Status WriteProduct(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  OARLOCK_RETURN_IF_ERROR(RefuseHeads(setup));
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(setup));
  return Multiply(staged, WithBatchAsRows(product), setup.In("X"), setup.In("Y"), setup.Out("Out"));
}

absl::Status WriteGradients(StagedKernel& staged) {
  OARLOCK_ASSIGN_OR_RETURN(const auto gradients, GradientProducts(staged.setup));
  for (const auto& [product, left, right, out, batch] : gradients) {
    if (!out || batch == product.batch) {
      OARLOCK_RETURN_IF_ERROR(Multiply(staged, product, left, right, out));
      continue;
    }
    Dims all = product.batch;
    Dims kept = batch;
    for (Dims* dims : {&all, &kept}) dims->push_back(product.m * product.n);
    const Place parts = staged.Temporary(all);
    OARLOCK_RETURN_IF_ERROR(Multiply(staged, product, left, right, parts));
    staged.Over(all);
    staged.Reduce(Place(out).As(kept), staged.In(parts));
  }
  return absl::OkStatus();
}

absl::Status WriteFc(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  if (setup.Bool("padding_weights")) return Unsupported("padding_weights is not supported");
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(setup));
  const std::string_view activation = setup.String("activation_type");
  const Place out = setup.Out("Out");
  OARLOCK_RETURN_IF_ERROR(Multiply(staged, product, setup.In("Input"), setup.In("W"), out,
                                   {setup.In("Bias"), setup.In("Residual"), activation == "relu"}));
  staged.Over(out.dims);
  if (activation == "relu6" || activation == "hard_swish") {
    staged.Out(out, Apply(activation, {staged.In(out)}));
  } else if (activation == "hard_sigmoid") {
    staged.Out(out,
               Apply(activation, {staged.In(out), setup.Float("slope"), setup.Float("offset")}));
  } else if (!activation.empty() && activation != "relu") {
    return Unsupported("activation_type=", activation, " is not supported");
  }
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  Register("matmul_v2 matmul mul bmm prim.dot", "X Y", WriteProduct);
  Register("matmul_v2_grad matmul_grad mul_grad bmm_grad", "X Y Out@GRAD", WriteGradients);
  Register("fc packed_fc", "Input W Bias Residual", WriteFc);
}

}  // namespace oarlock::cuda
