// cuDNN's convolutions and pooling, computed from what its own descriptors say.
#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/cuda/host/dnn.h"

namespace {

namespace host = oarlock::host_cuda;
using host::Demand;
using host::Image;
using host::Succeeds;

struct Window {
  // An output pixel, a position in the window, and the input pixel there.
  struct Tap {
    int output;
    int position;
    int input;
  };

  // By output pixel, then position. Those in the padding are left out.
  std::vector<Tap> Taps(const Image& x, const Image& y) const {
    std::vector<Tap> taps;
    for (int output = 0; output < y.pixels; ++output) {
      for (int position = 0; position < size(); ++position) {
        int input = 0;
        bool inside = true;
        for (int axis = rank - 1, pixel = output, rest = position, step = 1; axis >= 0; --axis) {
          const int at = pixel % y.dims[axis + 2] * stride[axis] - padding[axis] +
                         rest % lengths[axis] * dilation[axis];
          inside = inside && at >= 0 && at < x.dims[axis + 2];
          input += at * step;
          step *= x.dims[axis + 2];
          pixel /= y.dims[axis + 2];
          rest /= lengths[axis];
        }
        if (inside) taps.push_back({output, position, input});
      }
    }
    return taps;
  }
  int size() const { return lengths[0] * lengths[1] * lengths[2]; }

  int rank = 0;
  int lengths[3] = {1, 1, 1};
  int padding[3] = {};
  int stride[3] = {};
  int dilation[3] = {1, 1, 1};
};

// The ranking starts with one that fails, one that is not deterministic, one of Winograd's, and one
// that needs too much; only the last may be run.
constexpr int kUsable = 1;
constexpr int kRanking[] = {0, 0, 5, 3, kUsable};
constexpr size_t kWorkspace = 3000;

template <typename Candidate>
cudnnStatus_t Rank(int requested, int* count, Candidate* ranked) {
  *count = std::min<int>(requested, std::size(kRanking));
  for (int i = 0; i < *count; ++i) {
    ranked[i] = {.algo = static_cast<decltype(Candidate::algo)>(kRanking[i]),
                 .status = i == 0 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS,
                 .determinism = i == 1 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC};
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t Measure(int algorithm, size_t* bytes) {
  *bytes = algorithm == 3 ? size_t{1} << 40 : kWorkspace;
  return CUDNN_STATUS_SUCCESS;
}

enum Result { kY, kX, kW };

cudnnStatus_t Convolve(Result result, cudnnConvolutionDescriptor_t conv, int algorithm,
                       cudnnTensorDescriptor_t xDesc, const void* x_data,
                       cudnnFilterDescriptor_t wDesc, const void* w_data,
                       cudnnTensorDescriptor_t yDesc, const void* y_data, void* workspace,
                       size_t workspace_bytes) {
  const Image x(xDesc, x_data);
  const Image y(yDesc, y_data);
  Window window;
  cudnnConvolutionMode_t mode;
  cudnnDataType_t type;
  cudnnTensorFormat_t format;
  cudnnMathType_t math;
  int groups = 0;
  int rank = 0;
  std::array<int, CUDNN_DIM_MAX> filter{};
  std::array<int, CUDNN_DIM_MAX> expected{};
  Succeeds(cudnnGetConvolutionNdDescriptor(conv, 3, &window.rank, window.padding, window.stride,
                                           window.dilation, &mode, &type));
  Succeeds(cudnnGetConvolutionGroupCount(conv, &groups));
  Succeeds(cudnnGetConvolutionMathType(conv, &math));
  Succeeds(cudnnGetFilterNdDescriptor(wDesc, CUDNN_DIM_MAX, &type, &format, &rank, filter.data()));
  Succeeds(cudnnGetConvolutionNdForwardOutputDim(conv, xDesc, wDesc, x.rank, expected.data()));
  host::Count("tf32", math != CUDNN_FMA_MATH);
  Demand(mode == CUDNN_CROSS_CORRELATION && format == CUDNN_TENSOR_NCHW, "the filter is Paddle's");
  Demand(rank == x.rank && rank == window.rank + 2 && expected == y.dims &&
             filter[1] * groups == x.dims[1] && filter[0] % groups == 0,
         "the shapes of a convolution agree");
  Demand(algorithm == kUsable && workspace_bytes >= kWorkspace, "the algorithm is the usable one");
  std::copy_n(&filter[2], window.rank, window.lengths);

  const host::Array arrays[] = {
      y.array(), x.array(), {w_data, sizeof(float) * filter[0] * filter[1] * window.size()}};
  const host::Array out = arrays[result];
  host::CheckArrays({arrays[(result + 1) % 3], arrays[(result + 2) % 3]},
                    {out, {workspace, workspace_bytes}});
  host::Scribble(workspace, workspace_bytes);
  host::Enqueue([=, w = static_cast<const float*>(w_data)] {
    const std::vector<Window::Tap> taps = window.Taps(x, y);
    std::vector<double> sums(out.bytes / sizeof(float));
    for (int n = 0; n < x.dims[0]; ++n) {
      for (int o = 0; o < filter[0]; ++o) {
        for (int i = 0; i < filter[1]; ++i) {
          const int64_t xs = x.Plane(n, o / (filter[0] / groups) * filter[1] + i) - x.data;
          const int64_t ys = y.Plane(n, o) - y.data;
          const int64_t ws = (int64_t{o} * filter[1] + i) * window.size();
          for (const auto [output, position, input] : taps) {
            if (result == kY) sums[ys + output] += x.data[xs + input] * w[ws + position];
            if (result == kX) sums[xs + input] += y.data[ys + output] * w[ws + position];
            if (result == kW) sums[ws + position] += x.data[xs + input] * y.data[ys + output];
          }
        }
      }
    }
    std::ranges::copy(sums, static_cast<float*>(const_cast<void*>(out.data)));
  });
  return CUDNN_STATUS_SUCCESS;
}

// Calls `visit(element of x, element of y, weight)` for each term of each output.
std::function<void(const std::function<void(int64_t, int64_t, float)>&)> PoolTerms(
    cudnnPoolingDescriptor_t pool, cudnnTensorDescriptor_t xDesc, const Image& x, const Image& y) {
  Window window;
  cudnnPoolingMode_t mode;
  cudnnNanPropagation_t nans;
  std::array<int, CUDNN_DIM_MAX> expected{};
  Succeeds(cudnnGetPoolingNdDescriptor(pool, 3, &mode, &nans, &window.rank, window.lengths,
                                       window.padding, window.stride));
  if (window.rank == 2) window.lengths[2] = 1;
  Succeeds(cudnnGetPoolingNdForwardOutputDim(pool, xDesc, x.rank, expected.data()));
  Demand(expected == y.dims && x.rank == window.rank + 2, "the shapes of pooling agree");
  Demand(x.dims[0] <= 65535, "pooling has a batch below 2^16");
  Demand(mode != CUDNN_POOLING_MAX, "a run is repeatable");
  return [=](const std::function<void(int64_t, int64_t, float)>& visit) {
    const std::vector<Window::Tap> taps = window.Taps(x, y);
    for (int64_t plane = 0; plane < x.dims[0] * x.dims[1]; ++plane) {
      const int64_t start = plane * x.pixels;
      for (int output = 0; output < y.pixels; ++output) {
        const auto own = std::ranges::equal_range(taps, output, {}, &Window::Tap::output);
        Demand(!own.empty(), "no window lies wholly in the padding");
        const int64_t at = plane * y.pixels + output;
        if (mode == CUDNN_POOLING_MAX_DETERMINISTIC) {
          const auto value = [&](const Window::Tap& tap) {
            const float element = x.data[start + tap.input];
            if (!std::isnan(element)) return element;
            return nans == CUDNN_PROPAGATE_NAN ? HUGE_VALF : -HUGE_VALF;
          };
          visit(start + std::ranges::max_element(own, {}, value)->input, at, 1);
          continue;
        }
        const bool all = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
        for (const Window::Tap& tap : own)
          visit(start + tap.input, at, 1 / static_cast<float>(all ? window.size() : own.size()));
      }
    }
  };
}

void Clear(const Image& image) { std::fill_n(image.data, image.array().bytes / sizeof(float), 0); }

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Conv = cudnnConvolutionDescriptor_t;

}  // namespace

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Tensor, Filter, Conv, Tensor,
                                                     int requested, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranked) {
  CALL();
  return Rank(requested, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t, Filter, Tensor, Conv, Tensor, int requested, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  CALL();
  return Rank(requested, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, Tensor, Tensor, Conv, Filter, int requested, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  CALL();
  return Rank(requested, count, ranked);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor, Filter, Conv, Tensor,
                                                      cudnnConvolutionFwdAlgo_t algo,
                                                      size_t* bytes) {
  return Measure(algo, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Tensor, Conv,
                                                           Tensor,
                                                           cudnnConvolutionBwdDataAlgo_t algo,
                                                           size_t* bytes) {
  return Measure(algo, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Tensor, Tensor, Conv,
                                                             Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t algo,
                                                             size_t* bytes) {
  return Measure(algo, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor xDesc,
                                      const void* x, Filter wDesc, const void* w, Conv conv,
                                      cudnnConvolutionFwdAlgo_t algo, void* workspace, size_t bytes,
                                      const void* beta, Tensor yDesc, void* y) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  return Convolve(kY, conv, algo, xDesc, x, wDesc, w, yDesc, y, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter wDesc,
                                           const void* w, Tensor dyDesc, const void* dy, Conv conv,
                                           cudnnConvolutionBwdDataAlgo_t algo, void* workspace,
                                           size_t bytes, const void* beta, Tensor dxDesc,
                                           void* dx) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  return Convolve(kX, conv, algo, dxDesc, dx, wDesc, w, dyDesc, dy, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor xDesc,
                                             const void* x, Tensor dyDesc, const void* dy,
                                             Conv conv, cudnnConvolutionBwdFilterAlgo_t algo,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter dwDesc, void* dw) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  return Convolve(kW, conv, algo, xDesc, x, dwDesc, dw, dyDesc, dy, workspace, bytes);
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool,
                                  const void* alpha, Tensor xDesc, const void* x_data,
                                  const void* beta, Tensor yDesc, void* y_data) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  const Image x(xDesc, x_data);
  const Image y(yDesc, y_data);
  host::CheckArrays({x.array()}, {y.array()});
  host::Enqueue([=, terms = PoolTerms(pool, xDesc, x, y)] {
    Clear(y);
    terms([&](int64_t in, int64_t out, float weight) { y.data[out] += weight * x.data[in]; });
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool,
                                   const void* alpha, Tensor yDesc, const void* y_data,
                                   Tensor dyDesc, const void* dy_data, Tensor xDesc,
                                   const void* x_data, const void* beta, Tensor dxDesc,
                                   void* dx_data) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  const Image x(xDesc, x_data);
  const Image y(yDesc, y_data);
  const Image dx(dxDesc, dx_data);
  const Image dy(dyDesc, dy_data);
  Demand(x.dims == dx.dims && y.dims == dy.dims, "a gradient has the shape of its image");
  host::CheckArrays({x.array(), y.array(), dy.array()}, {dx.array()});
  host::Enqueue([=, terms = PoolTerms(pool, xDesc, x, y)] {
    Clear(dx);
    terms([&](int64_t in, int64_t out, float weight) {
      Demand(weight != 1 || !(x.data[in] < y.data[out]), "y is the result for this x");
      dx.data[in] += weight * dy.data[out];
    });
  });
  return CUDNN_STATUS_SUCCESS;
}
