// cuBLASLt's product, computed from what its own descriptors say, by the rules of cublasLt.h.
#include <cublasLt.h>

#include <algorithm>
#include <vector>

#include "support/dtype.h"
#include "tests/cuda/host/device.h"

namespace {

namespace host = oarlock::host_cuda;
using host::Demand;
using oarlock::DType;

constexpr size_t kWorkspace = 1000;

template <typename T, typename Get, typename Descriptor, typename Attribute>
T Read(Get get, Descriptor descriptor, Attribute attribute) {
  T value{};
  size_t written = 0;
  Demand(get(descriptor, attribute, &value, sizeof value, &written) == CUBLAS_STATUS_SUCCESS &&
             written == sizeof value,
         "an attribute has the size that cuBLASLt documents");
  return value;
}

template <typename T>
T Read(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute) {
  return Read<T>(cublasLtMatmulDescGetAttribute, product, attribute);
}

// op(X), for X in column-major order.
struct Matrix {
  Matrix(cublasLtMatrixLayout_t layout, const void* address, bool transposed)
      : data(static_cast<std::byte*>(const_cast<void*>(address))) {
    const auto get = cublasLtMatrixLayoutGetAttribute;
    Demand(Read<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL,
           "an epilogue needs column-major matrices");
    const auto type = Read<uint32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
    dtype = type == CUDA_R_16F    ? DType::kF16
            : type == CUDA_R_16BF ? DType::kBF16
            : type == CUDA_R_64F  ? DType::kF64
                                  : DType::kF32;
    rows = Read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = Read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    column_stride = Read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batch = Read<int32_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_stride = Read<int64_t>(get, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    Demand(rows > 0 && columns > 0 && column_stride >= rows,
           "the leading dimension holds a column");
    bytes = ((batch - 1) * batch_stride + (columns - 1) * column_stride + rows) * SizeOf(dtype);
    if (!transposed) return;
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }

  int64_t At(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * batch_stride + row * row_stride + column * column_stride;
  }
  std::vector<double> Load() const {
    std::vector<double> values(bytes / SizeOf(dtype));
    ConvertElements(dtype, data, DType::kF64, values.data(), std::ssize(values));
    return values;
  }

  std::byte* data;
  DType dtype;
  int64_t rows;
  int64_t columns;
  int64_t batch;
  int64_t row_stride = 1;
  int64_t column_stride;
  int64_t batch_stride;
  size_t bytes;
};

}  // namespace

#define CALL() \
  if (host::Fails(__func__)) return CUBLAS_STATUS_EXECUTION_FAILED

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  CALL();
  static char context;
  *handle = reinterpret_cast<cublasLtHandle_t>(&context);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t) {
  CALL();
  return CUBLAS_STATUS_SUCCESS;
}

// The algorithm needs all the alignment that it is promised, of A, B, C, D and the bias.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  CALL();
  const auto get = cublasLtMatmulPreferenceGetAttribute;
  const auto bias = Read<uintptr_t>(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER) | 256;
  results[0] = {
      .algo = {{Read<uint32_t>(get, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                Read<uint32_t>(get, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                Read<uint32_t>(get, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                Read<uint32_t>(get, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
                bias & -bias}},
      .workspaceSize = kWorkspace};
  *count = Read<uint64_t>(get, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) >= kWorkspace;
  const bool plain =
      Read<uint32_t>(product, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_DEFAULT;
  if (host::Mode() == "no-epilogues" && !plain) *count = 0;
  return host::Mode() == "decline" ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  CALL();
  const Matrix a(Adesc, A, Read<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  const Matrix b(Bdesc, B, Read<int32_t>(product, CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_T);
  const Matrix c(Cdesc, C, false);
  const Matrix d(Ddesc, D, false);
  const auto epilogue = Read<uint32_t>(product, CUBLASLT_MATMUL_DESC_EPILOGUE);
  void* vector = Read<void*>(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  const host::Array bias = {
      vector, epilogue & CUBLASLT_EPILOGUE_BIAS ? d.rows * SizeOf(d.dtype) : 0, algo->data[4]};
  const host::Array totals = {
      vector, epilogue == CUBLASLT_EPILOGUE_BGRADA ? d.rows * SizeOf(d.dtype) : 0, algo->data[4]};
  const auto sums = Read<int32_t>(product, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const bool wide = d.dtype == DType::kF64;
  host::Count("tf32", sums == CUBLAS_COMPUTE_32F_FAST_TF32);
  Demand(a.dtype == d.dtype && b.dtype == d.dtype && wide == (sums == CUBLAS_COMPUTE_64F) &&
             Read<int32_t>(product, CUBLASLT_MATMUL_DESC_SCALE_TYPE) ==
                 (wide ? CUDA_R_64F : CUDA_R_32F),
         "the types of a product agree");
  Demand(totals.bytes == 0 || (a.row_stride == 1 && d.batch == 1), "A is plain if it is summed");
  host::Count("epilogues", epilogue != CUBLASLT_EPILOGUE_DEFAULT);
  Demand(handle && stream, "all work is on our stream");
  Demand(a.rows == d.rows && b.columns == d.columns && a.columns == b.rows && c.rows == d.rows &&
             c.columns == d.columns && a.batch == d.batch && b.batch == d.batch &&
             c.batch == d.batch,
         "the shapes of a product agree");
  Demand(d.batch <= 65535, "a product has a batch below 2^16");
  Demand(d.batch == 1 || d.batch_stride >= d.columns * d.column_stride, "results do not overlap");
  Demand(C != D || Cdesc == Ddesc, "in place, C and D have one layout");
  Demand(workspace_bytes >= kWorkspace, "the workspace is as large as the algorithm needs");
  host::CheckArrays({{A, a.bytes, algo->data[0]},
                     {B, b.bytes, algo->data[1]},
                     {C, C == D ? 0 : c.bytes, algo->data[2]},
                     bias},
                    {{D, d.bytes, algo->data[3]}, totals, {workspace, workspace_bytes, 256}});
  host::Scribble(workspace, workspace_bytes);
  const auto factor = [&](const void* number) {
    return wide ? *static_cast<const double*>(number) : *static_cast<const float*>(number);
  };
  host::Enqueue([=, alpha = factor(alpha), beta = factor(beta)] {
    const std::vector<double> left = a.Load();
    const std::vector<double> right = b.Load();
    std::vector<double> out = c.Load();
    std::vector<double> terms(d.rows);
    if (bias.bytes > 0) ConvertElements(d.dtype, vector, DType::kF64, terms.data(), d.rows);
    for (int64_t column = 0; column < d.batch * d.columns; ++column) {
      const auto [matrix, j] = std::div(column, d.columns);
      std::vector<double> products(d.rows);
      for (int64_t k = 0; k < a.columns; ++k) {
        const double factor = right[b.At(matrix, k, j)];
        for (int64_t i = 0; i < d.rows; ++i) products[i] += left[a.At(matrix, i, k)] * factor;
      }
      for (int64_t i = 0; i < d.rows; ++i) {
        double& sum = out[d.At(matrix, i, j)];
        sum = alpha * products[i] + (beta == 0 ? 0 : beta * sum) + terms[i];
        if (epilogue & CUBLASLT_EPILOGUE_RELU && sum < 0) sum = 0;
      }
    }
    ConvertElements(DType::kF64, out.data(), d.dtype, d.data, std::ssize(out));
    if (totals.bytes == 0) return;
    for (size_t i = 0; i < left.size(); ++i) terms[i % d.rows] += left[i];
    ConvertElements(DType::kF64, terms.data(), d.dtype, vector, d.rows);
  });
  return CUBLAS_STATUS_SUCCESS;
}
