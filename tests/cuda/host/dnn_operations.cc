// cuDNN's operations, computed in f64 from what their descriptors say.
#include <algorithm>
#include <cmath>
#include <memory>

#include "support/dtype.h"
#include "tests/cuda/host/dnn.h"

namespace oarlock::host_cuda {
namespace {

using Numbers = std::vector<int64_t>;

// The offset of each element of these lengths, in their order.
Numbers Offsets(const Numbers& lengths, const Numbers& strides) {
  Numbers offsets = {0};
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    Numbers longer;
    for (int64_t offset : offsets) {
      for (int64_t i = 0; i < lengths[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

// Its values are packed, whatever its strides in memory.
struct Tensor {
  int64_t Count(size_t from_axis = 0) const {
    int64_t count = 1;
    for (size_t axis = from_axis; axis < lengths.size(); ++axis) count *= lengths[axis];
    return count;
  }
  // Where each element of `other`, to whose lengths this one is broadcast, finds its value.
  Numbers Along(const Tensor& other) const {
    Numbers steps;
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      Demand(lengths[axis] == 1 || lengths[axis] == other.lengths.at(axis), "a tensor broadcasts");
      steps.push_back(lengths[axis] == 1 ? 0 : Count(axis + 1));
    }
    return Offsets(other.lengths, steps);
  }
  Array array() const { return {data, data ? Count() * SizeOf(dtype) : 0}; }

  void Load() {
    if (!data) return;
    values.clear();
    for (int64_t offset : Offsets(lengths, strides))
      ConvertElements(dtype, data + offset * SizeOf(dtype), DType::kF64, &values.emplace_back(), 1);
  }
  void Store() {
    const Numbers offsets = Offsets(lengths, strides);
    for (size_t i = 0; i < offsets.size(); ++i) {
      std::byte spare[4];
      std::byte* stored = data ? data + offsets[i] * SizeOf(dtype) : spare;
      ConvertElements(DType::kF64, &values[i], dtype, stored, 1);
      ConvertElements(dtype, stored, DType::kF64, &values[i], 1);
    }
  }

  DType dtype;
  Numbers lengths;
  Numbers strides;
  std::byte* data = nullptr;  // Null unless it lies on the device.
  std::vector<double> values;
};

struct Tap {
  int64_t output;
  int64_t position;  // In the window.
  int64_t input;
};

// Those in the padding are left out.
std::vector<Tap> TapsOf(const Descriptor& window, const Tensor& x, const Tensor& w,
                        const Tensor& y) {
  const Numbers stride = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const Numbers dilation = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  const Numbers before = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const Numbers after = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  std::vector<Tap> taps = {{}};
  for (size_t i = 0; i < stride.size(); ++i) {
    const auto [inputs, size, outputs] =
        std::tie(x.lengths[i + 2], w.lengths[i + 2], y.lengths[i + 2]);
    const int64_t room = inputs + before[i] + after[i] - (size - 1) * dilation[i] - 1;
    Demand(room >= 0 && room / stride[i] + 1 == outputs, "the shapes of a convolution agree");
    std::vector<Tap> finer;
    for (const Tap& tap : taps) {
      for (int64_t j = 0; j < outputs * size; ++j) {
        const int64_t at = j / size * stride[i] + j % size * dilation[i] - before[i];
        if (at < 0 || at >= inputs) continue;
        finer.push_back({tap.output * outputs + j / size, tap.position * size + j % size,
                         tap.input * inputs + at});
      }
    }
    taps = std::move(finer);
  }
  return taps;
}

// The result, which is one of the three, starts as zeros.
void Convolve(const std::vector<Tap>& taps, Tensor& x, Tensor& w, Tensor& y, const Tensor& result) {
  const int64_t per_group = w.lengths[0] / (x.lengths[1] / w.lengths[1]);
  for (int64_t plane = 0; plane < y.lengths[0] * y.lengths[1]; ++plane) {
    const int64_t output = plane % y.lengths[1];
    for (int64_t i = 0; i < w.lengths[1]; ++i) {
      const int64_t channel = output / per_group * w.lengths[1] + i;
      double* xs = &x.values[(plane / y.lengths[1] * x.lengths[1] + channel) * x.Count(2)];
      double* ws = &w.values[(output * w.lengths[1] + i) * w.Count(2)];
      double* ys = &y.values[plane * y.Count(2)];
      for (const auto [out, position, in] : taps) {
        if (&result == &y) ys[out] += xs[in] * ws[position];
        if (&result == &x) xs[in] += ys[out] * ws[position];
        if (&result == &w) ws[position] += xs[in] * ys[out];
      }
    }
  }
}

class Graph {
 public:
  Graph(const Descriptor& graph, const std::map<int64_t, void*>& arrays) : arrays_(arrays) {
    for (const Descriptor* operation : graph.All<const Descriptor*>(CUDNN_ATTR_OPERATIONGRAPH_OPS))
      Add(*operation);
  }

  void Check(const Array& workspace) const {
    const Tensor& result = *steps_.back().first;
    for (const auto& [id, tensor] : tensors_) {
      if (&tensor != &result) CheckArrays({tensor.array()}, {result.array(), workspace});
    }
  }
  DType dtype() const { return steps_.back().first->dtype; }

  void Run() {
    for (auto& [id, tensor] : tensors_) tensor.Load();
    for (const auto& [result, compute] : steps_) {
      result->values.assign(result->Count(), 0);
      compute();
      result->Store();
    }
  }

 private:
  Tensor& Of(const Descriptor& operation, cudnnBackendAttributeName_t name) {
    const Descriptor& described = *operation.One(name);
    const auto id = described.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    const auto type = described.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
    Tensor& tensor = tensors_[id] = {type == CUDNN_DATA_FLOAT  ? DType::kF32
                                     : type == CUDNN_DATA_HALF ? DType::kF16
                                                               : DType::kBF16,
                                     described.All<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
                                     described.All<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
    if (described.One<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      tensor.values = {*static_cast<float*>(arrays_.at(id))};
    } else if (!described.One<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
      tensor.data = static_cast<std::byte*>(arrays_.at(id));
    }
    return tensor;
  }

  void AddConv(const Descriptor& op, cudnnBackendAttributeName_t window,
               std::array<cudnnBackendAttributeName_t, 3> names, int result) {
    const std::array<Tensor*, 3> all = {&Of(op, names[0]), &Of(op, names[1]), &Of(op, names[2])};
    const auto [x, w, y] = all;
    const auto has_layout = [&](bool last) {
      return std::ranges::all_of(
          all, [&](const Tensor* each) { return each->strides[1] == (last ? 1 : each->Count(2)); });
    };
    Demand(has_layout(true) || has_layout(false), "the images and the filter have one layout");
    Count("channels_last", !has_layout(false));
    steps_.emplace_back(all[result], [=, taps = TapsOf(*op.One(window), *x, *w, *y)] {
      Convolve(taps, *x, *w, *y, *all[result]);
    });
  }

  void AddProduct(const Descriptor& op) {
    Tensor& a = Of(op, CUDNN_ATTR_OPERATION_MATMUL_ADESC);
    Tensor& b = Of(op, CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    Tensor& c = Of(op, CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    steps_.emplace_back(&c, [&] {
      const int64_t depth = a.lengths[3];
      const int64_t columns = c.lengths[3];
      for (int64_t i = 0; i < c.Count(); ++i) {
        const int64_t row = i / columns;
        const int64_t heads = row / c.lengths[2] / (a.lengths[1] / b.lengths[1]);
        for (int64_t k = 0; k < depth; ++k) {
          c.values[i] +=
              a.values[row * depth + k] * b.values[(heads * depth + k) * columns + i % columns];
        }
      }
    });
  }

  void AddPointwise(const Descriptor& op) {
    const auto mode = op.One(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
                          ->One<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    Tensor& x = Of(op, CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    Tensor& b = mode == CUDNN_POINTWISE_EXP ? x : Of(op, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    Tensor& y = Of(op, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    steps_.emplace_back(&y, [&, mode] {
      const Numbers at = b.Along(y);
      for (size_t i = 0; i < at.size(); ++i) {
        const double left = x.values.at(i);
        const double right = b.values[at[i]];
        y.values[i] = mode == CUDNN_POINTWISE_ADD   ? left + right
                      : mode == CUDNN_POINTWISE_SUB ? left - right
                      : mode == CUDNN_POINTWISE_MUL ? left * right
                      : mode == CUDNN_POINTWISE_DIV ? left / right
                                                    : std::exp(left);
      }
    });
  }

  void AddReduction(const Descriptor& op) {
    const bool adds =
        op.One(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
            ->One<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
    Tensor& x = Of(op, CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
    Tensor& y = Of(op, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    steps_.emplace_back(&y, [&, adds] {
      if (!adds) std::ranges::fill(y.values, -HUGE_VAL);
      const Numbers at = y.Along(x);
      for (size_t i = 0; i < at.size(); ++i) {
        double& total = y.values[at[i]];
        total = adds ? total + x.values[i] : std::max(total, x.values[i]);
      }
    });
  }

#define FORWARD(name) CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##name
#define DATA(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##name
#define FILTER(name) CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##name
  void Add(const Descriptor& op) {
    switch (op.type) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return AddConv(op, FORWARD(CONV_DESC), {FORWARD(X), FORWARD(W), FORWARD(Y)}, 2);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return AddConv(op, DATA(CONV_DESC), {DATA(DX), DATA(W), DATA(DY)}, 0);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return AddConv(op, FILTER(CONV_DESC), {FILTER(X), FILTER(DW), FILTER(DY)}, 1);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return AddProduct(op);
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return AddPointwise(op);
      default:
        return AddReduction(op);
    }
  }

  const std::map<int64_t, void*> arrays_;
  std::map<int64_t, Tensor> tensors_;
  std::vector<std::pair<Tensor*, std::function<void()>>> steps_;  // Each with its result.
};

}  // namespace

bool EnqueueOperations(const Descriptor& graph, const std::map<int64_t, void*>& arrays,
                       const Array& workspace) {
  const auto operations = std::make_shared<Graph>(graph, arrays);
  operations->Check(workspace);
  Enqueue([operations] { operations->Run(); });
  return operations->dtype() == DType::kF32;
}

}  // namespace oarlock::host_cuda
