// Matrix products on cuBLASLt.
#include "kernels/cuda/library/calls.h"

namespace oarlock::cuda {
namespace {

constexpr uint64_t kMaxWorkspace = 32 << 20;  // What NVIDIA recommends for Hopper.
constexpr uint32_t kArrayAlignment = 16;

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

cudaDataType_t TypeOf(DType dtype) {
  return dtype == DType::kF16    ? CUDA_R_16F
         : dtype == DType::kBF16 ? CUDA_R_16BF
         : dtype == DType::kF64  ? CUDA_R_64F
                                 : CUDA_R_32F;
}

cublasLtEpilogue_t EpilogueOf(const GemmShape& shape) {
  if (shape.sums_a) return CUBLASLT_EPILOGUE_BGRADA;
  if (shape.has_bias) return shape.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  return shape.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
}

// Of op(X), which is `rows` by `columns`. The layout describes X as it is stored.
Error Describe(Layout& layout, const GemmShape& shape, int64_t rows, int64_t columns,
               bool transposed, bool repeats) {
  if (transposed) std::swap(rows, columns);
  OARLOCK_TRY(cublasLtMatrixLayoutCreate(layout.out(), TypeOf(shape.dtype), rows, columns, rows));
  if (shape.batch == 1) return nullptr;
  const auto count = static_cast<int32_t>(shape.batch);
  const int64_t stride = repeats ? 0 : rows * columns;
  OARLOCK_TRY(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                               sizeof count));
  OARLOCK_TRY(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                               &stride, sizeof stride));
  return nullptr;
}

class Gemm final : public Routine {
 public:
  Error Plan(const Libraries& libraries, const GemmShape& shape) {
    libraries_ = libraries;
    shape_ = shape;
    OARLOCK_TRY(Describe(a_, shape, shape.m, shape.k, shape.transpose_a, shape.repeat_a));
    OARLOCK_TRY(Describe(b_, shape, shape.k, shape.n, shape.transpose_b, shape.repeat_b));
    OARLOCK_TRY(Describe(d_, shape, shape.m, shape.n, false, false));
    const bool wide = shape.dtype == DType::kF64;
    const cublasComputeType_t sums = wide ? CUBLAS_COMPUTE_64F
                                     : libraries.tf32 && shape.dtype == DType::kF32
                                         ? CUBLAS_COMPUTE_32F_FAST_TF32
                                         : CUBLAS_COMPUTE_32F;
    OARLOCK_TRY(cublasLtMatmulDescCreate(product_.out(), sums, wide ? CUDA_R_64F : CUDA_R_32F));
    const auto operation = [](bool transposed) -> int32_t {
      return transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    OARLOCK_TRY(Set(CUBLASLT_MATMUL_DESC_TRANSA, operation(shape.transpose_a)));
    OARLOCK_TRY(Set(CUBLASLT_MATMUL_DESC_TRANSB, operation(shape.transpose_b)));
    OARLOCK_TRY(Set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{EpilogueOf(shape)}));
    // The heuristic takes the alignment of the bias from this address, and does not read it.
    if (shape.has_bias || shape.sums_a)
      OARLOCK_TRY(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{kArrayAlignment}));
    return Choose();
  }

  Error Run(void* const* arrays, void* workspace) override {
    if (shape_.has_bias || shape_.sums_a)
      OARLOCK_TRY(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, arrays[3]));
    return shape_.dtype == DType::kF64 ? Call<double>(arrays, workspace)
                                       : Call<float>(arrays, workspace);
  }

  bool declined = false;

 private:
  template <typename Factor>
  Error Call(void* const* arrays, void* workspace) {
    const auto alpha = static_cast<Factor>(shape_.alpha);
    const Factor beta = shape_.has_c ? 1 : 0;
    OARLOCK_TRY(cublasLtMatmul(libraries_.blas, product_, &alpha, arrays[0], a_, arrays[1], b_,
                               &beta, arrays[shape_.has_c ? 2 : 4], d_, arrays[4], d_, &algorithm_,
                               workspace, workspace_bytes, libraries_.stream));
    return nullptr;
  }

  template <typename T>
  Error Set(cublasLtMatmulDescAttributes_t attribute, const T& value) {
    OARLOCK_TRY(cublasLtMatmulDescSetAttribute(product_, attribute, &value, sizeof value));
    return nullptr;
  }

  // By the alignment that every plan gives, so that the choice does not depend on the plan.
  Error Choose() {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    OARLOCK_TRY(cublasLtMatmulPreferenceCreate(preference.out()));
    OARLOCK_TRY(cublasLtMatmulPreferenceSetAttribute(preference,
                                                     CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                     &kMaxWorkspace, sizeof kMaxWorkspace));
    for (const auto attribute :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      OARLOCK_TRY(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &kArrayAlignment,
                                                       sizeof kArrayAlignment));
    }
    // The other ways to split a sum round its parts to the type of the result, or add atomically.
    const uint32_t splits = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    OARLOCK_TRY(cublasLtMatmulPreferenceSetAttribute(
        preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &splits, sizeof splits));
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        libraries_.blas, product_, a_, b_, d_, d_, preference, 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_INVALID_VALUE)
      OARLOCK_TRY(Check(status, "cublasLtMatmulAlgoGetHeuristic"));
    declined = status != CUBLAS_STATUS_SUCCESS || found == 0;
    algorithm_ = best.algo;
    workspace_bytes = best.workspaceSize;
    return nullptr;
  }

  Libraries libraries_{};
  GemmShape shape_{};
  Layout a_;
  Layout b_;
  Layout d_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace

Error PlanGemm(const Libraries& libraries, const GemmShape& shape, Routine*& routine) {
  return Plan<Gemm>(routine, libraries, shape);
}

}  // namespace oarlock::cuda
