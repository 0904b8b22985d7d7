// Convolution, pooling and batch normalisation on cuDNN.
#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "kernels/cuda/library/calls.h"

namespace oarlock::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

using Image = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

std::vector<int> DimsOf(int first, int second, const int* rest, int count) {
  std::vector<int> dims = {first, second};
  dims.insert(dims.end(), rest, rest + count);
  return dims;
}

size_t BytesOf(const std::vector<int>& dims) {
  size_t bytes = sizeof(float);
  for (int dim : dims) bytes *= dim;
  return bytes;
}

Error Describe(Image& image, const std::vector<int>& dims) {
  std::vector<int> strides(dims.size(), 1);
  for (size_t i = dims.size() - 1; i-- > 0;) strides[i] = strides[i + 1] * dims[i + 1];
  OARLOCK_TRY(cudnnCreateTensorDescriptor(image.out()));
  OARLOCK_TRY(cudnnSetTensorNdDescriptor(image, CUDNN_DATA_FLOAT, static_cast<int>(dims.size()),
                                         dims.data(), strides.data()));
  return nullptr;
}

// Winograd's algorithms and FFTs round far more than a plain sum does.
bool SumsPlainly(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
}
bool SumsPlainly(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}
bool SumsPlainly(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

class Sliding : public Routine {
 protected:
  Error DescribeImages(const Libraries& libraries, const SlidingShape& shape) {
    dnn_ = libraries.dnn;
    x_dims_ = DimsOf(shape.batch, shape.input_channels, shape.input, shape.rank);
    y_dims_ = DimsOf(shape.batch, shape.output_channels, shape.output, shape.rank);
    OARLOCK_TRY(Describe(x_, x_dims_));
    return Describe(y_, y_dims_);
  }

  cudnnHandle_t dnn_ = nullptr;
  std::vector<int> x_dims_;
  std::vector<int> y_dims_;
  Image x_;
  Image y_;
};

class Conv final : public Sliding {
 public:
  Error Plan(const Libraries& libraries, const SlidingShape& shape, ConvKind kind) {
    kind_ = kind;
    OARLOCK_TRY(DescribeImages(libraries, shape));
    const std::vector<int> filter = DimsOf(
        shape.output_channels, shape.input_channels / shape.groups, shape.kernel, shape.rank);
    OARLOCK_TRY(cudnnCreateFilterDescriptor(w_.out()));
    OARLOCK_TRY(cudnnSetFilterNdDescriptor(w_, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, shape.rank + 2,
                                           filter.data()));
    OARLOCK_TRY(cudnnCreateConvolutionDescriptor(conv_.out()));
    OARLOCK_TRY(cudnnSetConvolutionNdDescriptor(conv_, shape.rank, shape.padding, shape.stride,
                                                shape.dilation, CUDNN_CROSS_CORRELATION,
                                                CUDNN_DATA_FLOAT));
    OARLOCK_TRY(cudnnSetConvolutionGroupCount(conv_, shape.groups));
    // CUDNN_DEFAULT_MATH would allow TF32 too.
    OARLOCK_TRY(
        cudnnSetConvolutionMathType(conv_, libraries.tf32 ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH));
    return Choose(kSpareWorkspace + 4 * (BytesOf(x_dims_) + BytesOf(y_dims_) + BytesOf(filter)));
  }

  Error Run(void* const* arrays, void* workspace) override {
    if (kind_ == ConvKind::kOutput) {
      OARLOCK_TRY(cudnnConvolutionForward(dnn_, &kOne, x_, arrays[0], w_, arrays[1], conv_,
                                          forward_, workspace, workspace_bytes, &kZero, y_,
                                          arrays[2]));
    } else if (kind_ == ConvKind::kInput) {
      OARLOCK_TRY(cudnnConvolutionBackwardData(dnn_, &kOne, w_, arrays[1], y_, arrays[0], conv_,
                                               data_, workspace, workspace_bytes, &kZero, x_,
                                               arrays[2]));
    } else {
      OARLOCK_TRY(cudnnConvolutionBackwardFilter(dnn_, &kOne, x_, arrays[0], y_, arrays[1], conv_,
                                                 filter_, workspace, workspace_bytes, &kZero, w_,
                                                 arrays[2]));
    }
    return nullptr;
  }

 private:
  static constexpr size_t kSpareWorkspace = 64 << 20;
  static constexpr int kCandidates = 16;  // Each algorithm may come with and without tensor cores.

  Error Choose(size_t limit) {
    int count = 0;
    if (kind_ == ConvKind::kOutput) {
      std::array<cudnnConvolutionFwdAlgoPerf_t, kCandidates> ranked;
      OARLOCK_TRY(cudnnGetConvolutionForwardAlgorithm_v7(dnn_, x_, w_, conv_, y_, kCandidates,
                                                         &count, ranked.data()));
      return Pick(std::span(ranked).first(count), limit, forward_, [&](auto algorithm) {
        return cudnnGetConvolutionForwardWorkspaceSize(dnn_, x_, w_, conv_, y_, algorithm,
                                                       &workspace_bytes);
      });
    }
    if (kind_ == ConvKind::kInput) {
      std::array<cudnnConvolutionBwdDataAlgoPerf_t, kCandidates> ranked;
      OARLOCK_TRY(cudnnGetConvolutionBackwardDataAlgorithm_v7(dnn_, w_, y_, conv_, x_, kCandidates,
                                                              &count, ranked.data()));
      return Pick(std::span(ranked).first(count), limit, data_, [&](auto algorithm) {
        return cudnnGetConvolutionBackwardDataWorkspaceSize(dnn_, w_, y_, conv_, x_, algorithm,
                                                            &workspace_bytes);
      });
    }
    std::array<cudnnConvolutionBwdFilterAlgoPerf_t, kCandidates> ranked;
    OARLOCK_TRY(cudnnGetConvolutionBackwardFilterAlgorithm_v7(dnn_, x_, y_, conv_, w_, kCandidates,
                                                              &count, ranked.data()));
    return Pick(std::span(ranked).first(count), limit, filter_, [&](auto algorithm) {
      return cudnnGetConvolutionBackwardFilterWorkspaceSize(dnn_, x_, y_, conv_, w_, algorithm,
                                                            &workspace_bytes);
    });
  }

  // Of the plain sums, the best that is deterministic and within the limit, or else any that works.
  // The ranking ignores our math type, so `measure` has the last word on what works.
  template <typename Candidate, typename Algorithm, typename Measure>
  Error Pick(std::span<Candidate> ranked, size_t limit, Algorithm& chosen, Measure measure) {
    for (const bool choosy : {true, false}) {
      for (const Candidate& candidate : ranked) {
        if (candidate.status != CUDNN_STATUS_SUCCESS || !SumsPlainly(candidate.algo) ||
            (choosy && candidate.determinism != CUDNN_DETERMINISTIC) ||
            measure(candidate.algo) != CUDNN_STATUS_SUCCESS || (choosy && workspace_bytes > limit))
          continue;
        chosen = candidate.algo;
        return nullptr;
      }
    }
    return "cuDNN has no algorithm for this convolution";
  }

  ConvKind kind_{};
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> conv_;
  cudnnConvolutionFwdAlgo_t forward_{};
  cudnnConvolutionBwdDataAlgo_t data_{};
  cudnnConvolutionBwdFilterAlgo_t filter_{};
};

class Pool final : public Sliding {
 public:
  Error Plan(const Libraries& libraries, const SlidingShape& shape, PoolKind kind, bool gradient) {
    gradient_ = gradient;
    OARLOCK_TRY(DescribeImages(libraries, shape));
    const cudnnPoolingMode_t mode = kind == PoolKind::kMax ? CUDNN_POOLING_MAX_DETERMINISTIC
                                    : kind == PoolKind::kAverageOfImage
                                        ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                        : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    OARLOCK_TRY(cudnnCreatePoolingDescriptor(pool_.out()));
    OARLOCK_TRY(cudnnSetPoolingNdDescriptor(pool_, mode, CUDNN_PROPAGATE_NAN, shape.rank,
                                            shape.kernel, shape.padding, shape.stride));
    return nullptr;
  }

  Error Run(void* const* arrays, void*) override {
    if (gradient_) {
      OARLOCK_TRY(cudnnPoolingBackward(dnn_, pool_, &kOne, y_, arrays[1], y_, arrays[2], x_,
                                       arrays[0], &kZero, x_, arrays[3]));
    } else {
      OARLOCK_TRY(cudnnPoolingForward(dnn_, pool_, &kOne, x_, arrays[0], &kZero, y_, arrays[1]));
    }
    return nullptr;
  }

 private:
  bool gradient_ = false;
  Owned<cudnnPoolingDescriptor_t, cudnnDestroyPoolingDescriptor> pool_;
};

class Norm final : public Routine {
 public:
  Error Plan(const Libraries& libraries, const NormShape& shape, NormKind kind) {
    dnn_ = libraries.dnn;
    kind_ = kind;
    epsilon_ = shape.epsilon;
    OARLOCK_TRY(Describe(x_, {shape.outer, shape.channels, shape.inner, 1}));
    OARLOCK_TRY(cudnnCreateTensorDescriptor(channels_.out()));
    OARLOCK_TRY(cudnnDeriveBNTensorDescriptor(channels_, x_, kMode));
    return nullptr;
  }

  Error Run(void* const* a, void*) override {
    if (kind_ == NormKind::kInference) {
      OARLOCK_TRY(cudnnBatchNormalizationForwardInference(dnn_, kMode, &kOne, &kZero, x_, a[0], x_,
                                                          a[5], channels_, a[1], a[2], a[3], a[4],
                                                          epsilon_));
    } else if (kind_ == NormKind::kTraining) {
      // Without running statistics: cuDNN's variance would be the unbiased one, and Paddle's is
      // not.
      OARLOCK_TRY(cudnnBatchNormalizationForwardTraining(dnn_, kMode, &kOne, &kZero, x_, a[0], x_,
                                                         a[3], channels_, a[1], a[2], 1, nullptr,
                                                         nullptr, epsilon_, a[4], a[5]));
    } else {
      OARLOCK_TRY(cudnnBatchNormalizationBackward(dnn_, kMode, &kOne, &kZero, &kOne, &kZero, x_,
                                                  a[0], x_, a[2], x_, a[5], channels_, a[1], a[6],
                                                  a[7], epsilon_, a[3], a[4]));
    }
    return nullptr;
  }

 private:
  static constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

  cudnnHandle_t dnn_ = nullptr;
  NormKind kind_{};
  double epsilon_ = 0;
  Image x_;
  Image channels_;
};

}  // namespace

Error PlanConv(const Libraries& libraries, const SlidingShape& shape, ConvKind kind,
               Routine*& routine) {
  return Plan<Conv>(routine, libraries, shape, kind);
}

Error PlanPool(const Libraries& libraries, const SlidingShape& shape, PoolKind kind, bool gradient,
               Routine*& routine) {
  return Plan<Pool>(routine, libraries, shape, kind, gradient);
}

Error PlanNorm(const Libraries& libraries, const NormShape& shape, NormKind kind,
               Routine*& routine) {
  return Plan<Norm>(routine, libraries, shape, kind);
}

}  // namespace oarlock::cuda
