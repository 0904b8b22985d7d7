// Matrix products and their gradients, on cuBLASLt.
#include "kernels/cuda/ops/staged_kernel.h"
#include "kernels/geometry/products.h"

namespace oarlock::cuda {
namespace {

// Past this, cuBLASLt may refuse a batch. A multiple of 8 keeps each part aligned as its array is.
constexpr int64_t kMaxBatch = 65528;

struct Epilogue {
  explicit operator bool() const { return bias || residual || relu || sums; }

  Place bias;
  Place residual;
  bool relu = false;
  Place sums;  // A second result: of each column of y.
};

// cuBLASLt has one stride for a batch, so an operand that repeats along only some axes is spread.
Place WithOneStride(StagedKernel& staged, const Place& operand, Dims own, Dims batch) {
  if (Product(own) == 1 || own == batch) return operand;
  batch.push_back(operand.size / Product(own));
  own.push_back(batch.back());
  const Place spread = staged.Temporary(batch, operand.dtype);
  staged.Then(Copying(operand, Selection::Broadcast(own, batch), spread, Selection::Whole(batch)));
  return spread;
}

// Out = x y, for operands that each have one stride along the batch.
class Multiplier {
 public:
  Multiplier(StagedKernel& staged, const MatrixProduct& p, const Place& x, const Place& y,
             const Place& out)
      : staged_(staged),
        p_(p),
        x_(WithOneStride(staged, x, p.x_batch, p.batch)),
        y_(WithOneStride(staged, y, p.y_batch, p.batch)),
        out_(out) {}

  absl::Status Run(const Epilogue& epilogue) {
    OARLOCK_ASSIGN_OR_RETURN(const bool done, Call(out_, epilogue));
    if (done) return absl::OkStatus();
    // The residual may lie on the result.
    const Place sums = epilogue.residual ? staged_.Temporary(out_.dims, out_.dtype) : out_;
    OARLOCK_ASSIGN_OR_RETURN(const bool called, epilogue ? Call(sums, {}) : false);
    if (!called) MultiplyPlainly(sums);
    if (epilogue.sums) {
      staged_.Over({p_.k, p_.n});
      staged_.Reduce(epilogue.sums.As({p_.n}), staged_.In(y_));
    } else if (epilogue) {
      staged_.Over({out_.size / p_.n, p_.n});
      Expr sum = staged_.In(sums);
      if (epilogue.bias) sum = sum + staged_.In(epilogue.bias.As({p_.n}));
      if (epilogue.residual) sum = sum + staged_.In(epilogue.residual);
      staged_.Out(out_, epilogue.relu ? Apply("relu", {sum}) : sum);
    }
    return absl::OkStatus();
  }

 private:
  bool SuitsTheLibrary() const {
    return IsFloat(out_.dtype) && p_.k > 0 && std::max({p_.m, p_.n, p_.k}) <= INT32_MAX;
  }

  // False if cuBLASLt declines. Read by columns, a row-major matrix is its transpose, and
  // out' = y' x'.
  absl::StatusOr<bool> Call(const Place& out, const Epilogue& epilogue) {
    if (!SuitsTheLibrary()) return false;
    GemmShape shape{.dtype = out.dtype,
                    .m = p_.n,
                    .n = p_.m,
                    .k = p_.k,
                    .transpose_a = p_.transpose_y,
                    .transpose_b = p_.transpose_x,
                    .repeat_a = Product(p_.y_batch) == 1,
                    .repeat_b = Product(p_.x_batch) == 1,
                    .has_c = bool{epilogue.residual},
                    .has_bias = bool{epilogue.bias},
                    .relu = epilogue.relu,
                    .sums_a = bool{epilogue.sums},
                    .alpha = p_.alpha};
    const int64_t batch = Product(p_.batch);
    std::vector<Kernel> calls;
    for (int64_t first = 0; first < batch; first += shape.batch) {
      shape.batch = std::min(kMaxBatch, batch - first);
      const auto part = [&](Place place, bool repeats = false) {
        if (repeats) return place;
        place.size /= batch;
        place.offset += first * place.bytes();
        place.size *= shape.batch;
        return place;
      };
      const std::vector<Place> arrays = {part(y_, shape.repeat_a), part(x_, shape.repeat_b),
                                         part(epilogue.residual),
                                         epilogue.sums ? epilogue.sums : epilogue.bias, part(out)};
      OARLOCK_ASSIGN_OR_RETURN(calls.emplace_back(), Calling(staged_.setup, shape, arrays));
      if (!calls.back()) return false;
    }
    for (Kernel& call : calls) staged_.Then(std::move(call));
    return true;
  }

  void MultiplyPlainly(const Place& out) {
    if (SuitsTheLibrary()) staged_.WarnOfRefusal("cuBLASLt");
    Multiply job{{nullptr, Product(p_.x_batch) == 1 ? 0 : p_.m * p_.k, p_.k, 1},
                 {nullptr, Product(p_.y_batch) == 1 ? 0 : p_.k * p_.n, 1, p_.n},
                 nullptr,
                 p_.m,
                 p_.n,
                 p_.k,
                 p_.alpha};
    if (p_.transpose_x) job.x = {nullptr, job.x.batch, 1, p_.m};
    if (p_.transpose_y) job.y = {nullptr, job.y.batch, p_.k, 1};
    staged_.Then(Doing({out.dtype}, out.size, {x_, y_, out},
                       [job, x = x_, y = y_, out](KernelArgs& args) mutable {
                         job.x.data = x.Address(args);
                         job.y.data = y.Address(args);
                         job.out = out.Address(args);
                         return job;
                       }));
  }

  StagedKernel& staged_;
  const MatrixProduct& p_;
  const Place x_;
  const Place y_;
  const Place out_;
};

absl::Status Multiplying(StagedKernel& staged, const MatrixProduct& product, const Place& x,
                         const Place& y, const Place& out, const Epilogue& epilogue = {}) {
  if (!out || out.size == 0) return absl::OkStatus();
  return Multiplier(staged, product, x, y, out).Run(epilogue);
}

absl::Status WriteProduct(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  OARLOCK_RETURN_IF_ERROR(RefuseHeads(setup));
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(setup));
  return Multiplying(staged, WithBatchAsRows(product), setup.In("X"), setup.In("Y"),
                     setup.Out("Out"));
}

absl::Status WriteGradients(StagedKernel& staged) {
  OARLOCK_ASSIGN_OR_RETURN(const auto gradients, GradientProducts(staged.setup));
  for (const auto& [product, left, right, out, batch] : gradients) {
    if (!out || batch == product.batch) {
      OARLOCK_RETURN_IF_ERROR(Multiplying(staged, product, left, right, out));
      continue;
    }
    Dims all = product.batch;
    Dims kept = batch;
    for (Dims* dims : {&all, &kept}) dims->push_back(product.m * product.n);
    const Place parts = staged.Temporary(all, out.type.dtype());
    OARLOCK_RETURN_IF_ERROR(Multiplying(staged, product, left, right, parts));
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
  OARLOCK_RETURN_IF_ERROR(
      Multiplying(staged, product, setup.In("Input"), setup.In("W"), out,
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

// The product that gives the weights' gradient sums that of the bias on its way.
absl::Status WriteFcGradient(StagedKernel& staged) {
  const KernelSetup& setup = staged.setup;
  const Place x = setup.In("Input");
  const Place w = setup.In("W");
  const Place dy = setup.In("Grad");
  const Place dw = setup.Out("WGrad");
  const Place dbias = setup.Out("BiasGrad");
  if (w.size == 0) return Unsupported("this form goes through the body");
  const int64_t inputs = w.dims[0];
  const int64_t outputs = w.dims[1];
  const int64_t rows = x.size / inputs;
  OARLOCK_RETURN_IF_ERROR(Multiplying(staged,
                                      {.m = rows, .n = inputs, .k = outputs, .transpose_y = true},
                                      dy, w, setup.Out("InputGrad")));
  OARLOCK_RETURN_IF_ERROR(Multiplying(staged,
                                      {.m = inputs, .n = outputs, .k = rows, .transpose_x = true},
                                      x, dy, dw, {.sums = dbias}));
  staged.Over({rows, outputs});
  if (!dw) staged.Reduce(dbias.As({outputs}), staged.In(dy));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  Register("matmul_v2 matmul mul bmm prim.dot", "X Y", WriteProduct);
  Register("matmul_v2_grad matmul_grad mul_grad bmm_grad", "X Y Out@GRAD", WriteGradients);
  Register("fc packed_fc", "Input W Bias Residual", WriteFc);
  Register("fc_gradients", "Input W Grad", WriteFcGradient);
}

}  // namespace oarlock::cuda
