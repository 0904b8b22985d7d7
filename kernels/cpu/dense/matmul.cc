// Matrix products and their gradients. They take only f32. Constant weights are packed, and most
// other operands go to oneDNN.
#include <algorithm>
#include <numeric>

#include "kernels/cpu/dense/blocked_product.h"
#include "kernels/cpu/dense/common.h"
#include "kernels/cpu/dense/narrow_operands.h"
#include "kernels/cpu/dense/onednn.h"
#include "kernels/cpu/dense/packed_matrix.h"
#include "kernels/geometry/products.h"

namespace oarlock {
namespace {

// Which of an operand's matrices element `index` of the whole batch uses.
int64_t MatrixIndex(int64_t index, const Dims& batch, const Dims& own) {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (auto axis = std::ssize(batch); axis-- > 0; index /= batch[axis]) {
    matrix += index % batch[axis] % own[axis] * stride;
    stride *= own[axis];
  }
  return matrix;
}

// oneDNN reads large operands where they lie, which is slow.
bool GainsFromBlocks(const MatrixProduct& p) {
  return p.batch.empty() && p.alpha == 1 && p.m >= 128 && p.n >= 512 && p.k >= 256;
}

absl::StatusOr<Routine> RoutineFor(const MatrixProduct& product) {
  if (Product(product.batch) * product.m * product.n == 0 || product.k == 0)
    return Unsupported("oneDNN takes no empty tensor");
  if (GainsFromBlocks(product)) return BlockedProduct(product);
  return OneDnnProduct(product);
}

// `stride` is the distance between the stored rows of `y`.
absl::StatusOr<Kernel> PreparePacked(KernelSetup& setup, const MatrixProduct& p, const Operand& x,
                                     const Operand& y, int64_t stride,
                                     const Epilogue& epilogue = {}) {
  const Operand bias = setup.In("Bias");
  const Operand residual = setup.In("Residual");
  const Result out = setup.Out("Out");
  const NarrowOperands operands(setup, y, p.k);
  const MatrixForm form = operands.form().Fitted(p.k, p.n);
  const int64_t depth = operands.Elements(p.k);
  PackedStorage storage(setup,
                        absl::StrCat("matrix ", p.k, " ", p.n, " ", stride,
                                     p.transpose_y ? "T" : "", operands.Layout()),
                        PackedMatrix::ByteSize(depth, p.n, form), y, bias, operands.scales());
  const bool packs_once = y.constant && (!bias || bias.constant);
  if (packs_once) setup.TakeUnaligned(y);
  const int64_t staged = form.words ? Reserve<float>(setup, p.m * depth) : -1;
  std::vector<int64_t> columns(form.words ? depth : 0);
  std::iota(columns.begin(), columns.end(), 0);
  return Kernel([=, m = p.m, k = p.k, n = p.n, row_stride = p.transpose_y ? 1 : stride,
                 column_stride = p.transpose_y ? stride : 1,
                 transposed = p.transpose_y](KernelArgs& args) mutable {
    if (!out) return absl::OkStatus();
    float* packed = storage.Get(args, [&](float* memory) {
      PackedMatrix weights(depth, n, memory, false, form);
      weights.SetBias(args.In<float>(bias));
      const auto row_offset = [&](int64_t row) { return row < k ? row * row_stride : -1; };
      if (operands.narrow()) return operands.Pack(args, weights, 0, column_stride, row_offset);
      if (packs_once) return weights.PackStored(args.In(y), stride, transposed);
      weights.Pack(args.In<float>(y), row_stride, column_stride);
    });
    LeftMatrix left = {args.In<float>(x), depth};
    if (form.words) {
      if (!operands.Stage(left.data, m, k, args.workspace<float>(staged)))
        return operands.RunBody(args);
      left = {args.workspace<float>(staged), depth, nullptr, columns.data()};
    }
    PackedMatrix(depth, n, packed, bool{bias}, form)
        .Multiply(m, left, {args.Out<float>(out), n, args.In<float>(residual), epilogue});
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareProduct(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(MatrixProduct product, MatrixProductOf(setup));
  OARLOCK_RETURN_IF_ERROR(RefuseHeads(setup));
  product = WithBatchAsRows(product);
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  const Result out = setup.Out("Out");
  if (y.constant && product.batch.empty() && !product.transpose_x && product.alpha == 1) {
    return PreparePacked(setup, product, x, y, product.transpose_y ? product.k : product.n);
  }
  OARLOCK_ASSIGN_OR_RETURN(const Routine routine, RoutineFor(product));
  const int64_t scratch = setup.ReserveWorkspace(routine.scratch_bytes);
  return Kernel([=](KernelArgs& args) {
    if (!out) return absl::OkStatus();
    return routine.run(args.In(x), args.In(y), args.Out(out), args.workspace(scratch));
  });
}

absl::StatusOr<Kernel> PrepareFc(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const MatrixProduct product, MatrixProductOf(setup));
  const Operand weights = setup.In("W");
  OARLOCK_ASSIGN_OR_RETURN(const Epilogue epilogue, EpilogueOf(setup, "activation_type"));
  return PreparePacked(setup, product, setup.In("Input"), weights, weights.type.dim(1), epilogue);
}

absl::StatusOr<Kernel> PrepareGradient(KernelSetup& setup, const GradientProduct& gradient) {
  const auto& [product, left, right, out, batch] = gradient;
  if (!out || out.type.size() == 0) return ZeroResults({});
  OARLOCK_ASSIGN_OR_RETURN(const Routine routine, RoutineFor(product));
  const int64_t scratch = setup.ReserveWorkspace(routine.scratch_bytes);
  const bool sums = batch != product.batch;
  const int64_t size = product.m * product.n;
  const int64_t parts = sums ? Reserve<float>(setup, Product(product.batch) * size) : 0;
  return Kernel([=](KernelArgs& args) {
    OARLOCK_RETURN_IF_ERROR(routine.run(args.In(left), args.In(right),
                                        sums ? args.workspace(parts) : args.Out(out),
                                        args.workspace(scratch)));
    if (!sums) return absl::OkStatus();
    std::fill_n(args.Out<float>(out), out.type.size(), 0);
    for (int64_t b = 0; b < Product(product.batch); ++b) {
      float* sum = args.Out<float>(out) + MatrixIndex(b, product.batch, batch) * size;
      std::transform(sum, sum + size, args.workspace<float>(parts) + b * size, sum, std::plus<>());
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareProductGrad(KernelSetup& setup) {
  OARLOCK_ASSIGN_OR_RETURN(const auto gradients, GradientProducts(setup));
  OARLOCK_ASSIGN_OR_RETURN(const Kernel of_x, PrepareGradient(setup, gradients[0]));
  OARLOCK_ASSIGN_OR_RETURN(const Kernel of_y, PrepareGradient(setup, gradients[1]));
  return Kernel([=](KernelArgs& args) {
    OARLOCK_RETURN_IF_ERROR(of_x(args));
    return of_y(args);
  });
}

}  // namespace

OARLOCK_KERNELS {
  for (const char* type : {"matmul_v2", "matmul", "mul", "bmm"}) {
    RegisterKernel(Device::kCpu, type, ByFloatType({"X", "Y"}, PrepareProduct, nullptr));
    RegisterKernel(Device::kCpu, absl::StrCat(type, "_grad"),
                   ByFloatType({"X", "Y", "Out@GRAD"}, PrepareProductGrad, nullptr));
  }
  for (const char* type : {"fc", "packed_fc"}) {
    RegisterKernel(Device::kCpu, type,
                   ByFloatType({"Input", "Bias", "Residual"}, PrepareFc, nullptr));
  }
  RegisterKernel(Device::kCpu, "prim.dot", ByFloatType({"X", "Y"}, PrepareProduct, nullptr));
}

}  // namespace oarlock
