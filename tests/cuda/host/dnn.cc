// cuDNN's handle and batch normalisation.
#include "tests/cuda/host/dnn.h"

#include <cmath>

namespace oarlock::host_cuda {

void CheckCall(cudnnHandle_t handle, const void* alpha, const void* beta) {
  Demand(*reinterpret_cast<cudaStream_t*>(handle), "all work is on our stream");
  Demand(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
         "the factors are floats on the host");
}

Image::Image(cudnnTensorDescriptor_t descriptor, const void* address)
    : data(static_cast<float*>(const_cast<void*>(address))) {
  cudnnDataType_t type;
  std::array<int, CUDNN_DIM_MAX> strides{};
  Succeeds(cudnnGetTensorNdDescriptor(descriptor, CUDNN_DIM_MAX, &type, &rank, dims.data(),
                                      strides.data()));
  Demand(type == CUDNN_DATA_FLOAT && (rank == 4 || rank == 5), "an image has 4 or 5 axes of f32");
  int64_t stride = 1;
  for (int axis = rank; axis-- > 0; stride *= dims[axis]) {
    Demand(strides[axis] == stride, "an image is packed, with its channels first");
    if (axis == 1) pixels = stride;
  }
}

namespace {

// The elements of one channel.
template <typename Visit>
void ForChannel(const Image& image, int channel, const Visit& visit) {
  for (int sample = 0; sample < image.dims[0]; ++sample) {
    const int64_t start = image.Plane(sample, channel) - image.data;
    for (int64_t i = start; i < start + image.pixels; ++i) visit(i);
  }
}

// Returns the bytes of an array with a number for each channel.
size_t CheckNorm(cudnnBatchNormMode_t mode, const Image& x, const Image& y,
                 cudnnTensorDescriptor_t per_channel, double epsilon) {
  const Image channels(per_channel, nullptr);
  Demand(mode == CUDNN_BATCHNORM_SPATIAL && channels.dims[0] == 1 &&
             channels.dims[1] == x.dims[1] && channels.pixels == 1 && channels.rank == x.rank,
         "the statistics are 1 x C x 1 x 1");
  Demand(x.dims == y.dims && x.dims[0] <= 65535 && epsilon >= CUDNN_BN_MIN_EPSILON,
         "cuDNN takes the batch and the epsilon");
  return channels.array().bytes;
}

float* Floats(const void* data) { return static_cast<float*>(const_cast<void*>(data)); }

void Normalize(const Image& x, const Image& y, int c, double mean, double factor, double bias) {
  ForChannel(
      x, c, [&](int64_t i) { y.data[i] = static_cast<float>((x.data[i] - mean) * factor + bias); });
}

}  // namespace
}  // namespace oarlock::host_cuda

namespace host = oarlock::host_cuda;
using host::Floats;
using host::Image;

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  CALL();
  *handle = reinterpret_cast<cudnnHandle_t>(new cudaStream_t());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete reinterpret_cast<cudaStream_t*>(handle);
  CALL();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  CALL();
  *reinterpret_cast<cudaStream_t*>(handle) = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t xDesc, const void* x_data, cudnnTensorDescriptor_t yDesc, void* y_data,
    cudnnTensorDescriptor_t per_channel, const void* scale, const void* bias, const void* mean,
    const void* variance, double epsilon) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  const Image x(xDesc, x_data);
  const Image y(yDesc, y_data);
  const size_t bytes = host::CheckNorm(mode, x, y, per_channel, epsilon);
  host::CheckArrays({x.array(), {scale, bytes}, {bias, bytes}, {mean, bytes}, {variance, bytes}},
                    {y.array()});
  host::Enqueue([=] {
    for (int c = 0; c < x.dims[1]; ++c) {
      host::Normalize(x, y, c, Floats(mean)[c],
                      Floats(scale)[c] / std::sqrt(Floats(variance)[c] + epsilon), Floats(bias)[c]);
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t xDesc, const void* x_data, cudnnTensorDescriptor_t yDesc, void* y_data,
    cudnnTensorDescriptor_t per_channel, const void* scale, const void* bias, double,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inverse) {
  CALL();
  host::CheckCall(handle, alpha, beta);
  const Image x(xDesc, x_data);
  const Image y(yDesc, y_data);
  const size_t bytes = host::CheckNorm(mode, x, y, per_channel, epsilon);
  host::Demand(!running_mean && !running_variance, "the running statistics are both absent");
  host::CheckArrays({x.array(), {scale, bytes}, {bias, bytes}},
                    {y.array(), {saved_mean, bytes}, {saved_inverse, bytes}});
  host::Enqueue([=, count = static_cast<double>(x.dims[0] * x.pixels)] {
    for (int c = 0; c < x.dims[1]; ++c) {
      double mean = 0;
      double variance = 0;
      host::ForChannel(x, c, [&](int64_t i) { mean += x.data[i] / count; });
      host::ForChannel(x, c, [&](int64_t i) { variance += std::pow(x.data[i] - mean, 2) / count; });
      const double inverse = 1 / std::sqrt(variance + epsilon);
      Floats(saved_mean)[c] = static_cast<float>(mean);
      Floats(saved_inverse)[c] = static_cast<float>(inverse);
      host::Normalize(x, y, c, mean, Floats(scale)[c] * inverse, Floats(bias)[c]);
    }
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* data_alpha, const void* data_beta,
    const void* parameter_alpha, const void* parameter_beta, cudnnTensorDescriptor_t xDesc,
    const void* x_data, cudnnTensorDescriptor_t dyDesc, const void* dy_data,
    cudnnTensorDescriptor_t dxDesc, void* dx_data, cudnnTensorDescriptor_t per_channel,
    const void* scale, void* dscale, void* dbias, double epsilon, const void* mean,
    const void* inverse) {
  CALL();
  host::CheckCall(handle, data_alpha, data_beta);
  host::CheckCall(handle, parameter_alpha, parameter_beta);
  const Image x(xDesc, x_data);
  const Image dy(dyDesc, dy_data);
  const Image dx(dxDesc, dx_data);
  host::CheckNorm(mode, x, dy, per_channel, epsilon);
  const size_t bytes = host::CheckNorm(mode, x, dx, per_channel, epsilon);
  host::CheckArrays({x.array(), dy.array(), {scale, bytes}, {mean, bytes}, {inverse, bytes}},
                    {dx.array(), {dscale, bytes}, {dbias, bytes}});
  host::Enqueue([=, count = static_cast<double>(x.dims[0] * x.pixels)] {
    for (int c = 0; c < x.dims[1]; ++c) {
      const double factor = Floats(inverse)[c];
      const auto normal = [&](int64_t i) { return (double{x.data[i]} - Floats(mean)[c]) * factor; };
      double sum = 0;
      double along = 0;
      host::ForChannel(x, c, [&](int64_t i) {
        sum += dy.data[i];
        along += dy.data[i] * normal(i);
      });
      Floats(dbias)[c] = static_cast<float>(sum);
      Floats(dscale)[c] = static_cast<float>(along);
      host::ForChannel(x, c, [&](int64_t i) {
        dx.data[i] = static_cast<float>((dy.data[i] - (sum + normal(i) * along) / count) * factor *
                                        Floats(scale)[c]);
      });
    }
  });
  return CUDNN_STATUS_SUCCESS;
}
