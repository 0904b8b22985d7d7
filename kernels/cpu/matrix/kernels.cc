// Applies the functions of factor.h to each matrix of a batch.
#include <algorithm>

#include "ir/schema.h"
#include "kernels/cpu/matrix/factor.h"
#include "kernels/kernel.h"
#include "ops/paddle/factorization.h"

namespace oarlock::matrix {
namespace {

// Matrix `index` of `batch`, to which the leading axes of `dims` are broadcast.
Matrix Load(const KernelArgs& args, const Operand& operand, const Dims& dims, const Dims& batch,
            int64_t index) {
  Matrix matrix{dims[dims.size() - 2], dims.back()};
  matrix.elements.resize(matrix.rows * matrix.columns);
  int64_t offset = 0;
  int64_t stride = std::ssize(matrix.elements);
  for (auto own = dims.rbegin() + 2, all = batch.rbegin(); own != dims.rend(); ++own, ++all) {
    offset += index % *all % *own * stride;
    stride *= *own;
    index /= *all;
  }
  const DType dtype = operand.type.dtype();
  ConvertElements(dtype, args.In(operand) + offset * SizeOf(dtype), DType::kF64,
                  matrix.elements.data(), std::ssize(matrix.elements));
  return matrix;
}

// `fault` says what is wrong with a matrix for which `function` gives nothing.
Kernel ForEachMatrix(KernelSetup& setup,
                     std::function<Matrices(const Matrix&, const Matrix&)> function,
                     std::string_view fault = "") {
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  const Dims y_dims = y ? RightSideDims(setup) : Dims();
  const Dims batch = BatchDims(setup);
  std::vector<Result> results;
  for (const SlotSchema& slot : FindSchema(setup.type())->outputs)
    results.push_back(setup.Out(slot.name.str()));
  const auto is_wanted = [](const Result& result) { return result && result.type.size() > 0; };
  const int64_t count = std::ranges::any_of(results, is_wanted) ? Product(batch) : 0;
  return [=](KernelArgs& args) -> absl::Status {
    for (int64_t i = 0; i < count; ++i) {
      const Matrices found = function(Load(args, x, x.type.dims(), batch, i),
                                      y ? Load(args, y, y_dims, batch, i) : Matrix());
      OARLOCK_REQUIRE(!found.empty(), "matrix ", i, " is ", fault);
      for (size_t r = 0; r < results.size(); ++r) {
        if (!is_wanted(results[r])) continue;
        const DType dtype = results[r].type.dtype();
        const int64_t size = std::ssize(found[r].elements);
        ConvertElements(DType::kF64, found[r].elements.data(), dtype,
                        args.Out(results[r]) + i * size * SizeOf(dtype), size);
      }
    }
    return absl::OkStatus();
  };
}

void RegisterFactoring(std::string_view type, Matrices (*factor)(const Matrix&, bool),
                       OpPredicate flag, std::string_view fault = "") {
  RegisterKernel(Device::kCpu, type, [=](KernelSetup& setup) {
    return ForEachMatrix(
        setup, [factor, on = flag(setup)](const Matrix& x, const Matrix&) { return factor(x, on); },
        fault);
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterFactoring(
      "cholesky", Cholesky, [](const OpView& op) { return op.Bool("upper"); },
      "not positive definite");
  RegisterFactoring("eigh", Eigh, [](const OpView& op) { return op.String("UPLO") == "U"; });
  RegisterFactoring("lu", Lu, [](const OpView& op) { return op.Bool("pivots"); });
  RegisterFactoring("qr", Qr, [](const OpView& op) { return op.String("mode") == "complete"; });
  RegisterFactoring("svd", Svd, [](const OpView& op) { return op.Bool("full_matrices"); });
  RegisterKernel(Device::kCpu, "solve",
                 [](KernelSetup& setup) { return ForEachMatrix(setup, Solve, "singular"); });
  RegisterKernel(Device::kCpu, "triangular_solve", [](KernelSetup& setup) {
    return ForEachMatrix(setup, [upper = setup.Bool("upper"), transpose = setup.Bool("transpose"),
                                 unit = setup.Bool("unitriangular")](auto& x, auto& y) {
      return SolveTriangular(x, y, upper, transpose, unit);
    });
  });
}

}  // namespace oarlock::matrix
