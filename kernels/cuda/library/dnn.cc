// Convolution and attention, as graphs of cuDNN's operations.
#include <array>

#include "kernels/cuda/library/dnn_graph.h"

namespace oarlock::cuda {
namespace {

constexpr size_t kSpareWorkspace = 64 << 20;

class Conv final : public DnnGraph {
 public:
  Error Plan(const Libraries& libraries, const ConvShape& shape) {
    const Convolve& conv = shape.conv;
    const auto spatial = [&](const int64_t (&all)[3]) { return Numbers(all).last(shape.rank); };
    size_t elements = 0;
    const auto array = [&](int position, const Image& image) {
      std::vector<int64_t> lengths(std::begin(image.lengths), std::end(image.lengths));
      std::vector<int64_t> strides(std::begin(image.strides), std::end(image.strides));
      elements += lengths[0] * strides[0];
      if (shape.rank == 2) {
        for (auto* list : {&lengths, &strides}) list->erase(list->begin() + 2);
      }
      return Array(position, shape.dtype, lengths, strides);
    };
    const Descriptor window = Make(
        CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
        {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT},
         {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION},
         {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{shape.rank}},
         {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spatial(conv.stride)},
         {CUDNN_ATTR_CONVOLUTION_DILATIONS, spatial(conv.dilation)},
         {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spatial(conv.padding)},
         {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spatial(shape.padding_after)}});
    if (conv.kind == ConvKind::kOutput) {
      Add(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, array(0, conv.x)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, array(1, conv.w)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, array(2, conv.y)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F}});
    } else if (conv.kind == ConvKind::kInput) {
      Add(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, array(0, conv.y)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, array(1, conv.w)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, array(2, conv.x)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, window},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F}});
    } else {
      Add(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          {{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, array(0, conv.x)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, array(1, conv.y)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, array(2, conv.w)},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, window},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, 1.0F},
           {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, 0.0F}});
    }
    return Choose(libraries.dnn, libraries.tf32 || shape.dtype != DType::kF32,
                  kSpareWorkspace + 4 * sizeof(float) * elements);
  }
};

// The operations in the order in which cuDNN recognises them as flash attention.
class Attention final : public DnnGraph {
 public:
  Error Plan(const Libraries& libraries, const AttentionShape& shape) {
    const auto array = [&](int position, const AttentionShape::Array& each) {
      return Array(position, shape.dtype, each.lengths, each.strides);
    };
    AttentionShape::Array keys = shape.k;
    std::swap(keys.lengths[2], keys.lengths[3]);
    std::swap(keys.strides[2], keys.strides[3]);
    scores_ = {shape.q.lengths[0], shape.q.lengths[1], shape.q.lengths[2], keys.lengths[3]};
    Descriptor x = Inner(DType::kF32, scores_);
    Product(array(0, shape.q), array(1, keys), x);
    x = Pointwise(CUDNN_POINTWISE_MUL, x, Constant(shape.scale, 4));
    if (shape.masked) x = Pointwise(CUDNN_POINTWISE_ADD, x, array(3, shape.mask));
    x = Pointwise(CUDNN_POINTWISE_SUB, x, Reduce(CUDNN_REDUCE_TENSOR_MAX, x));
    x = Pointwise(CUDNN_POINTWISE_EXP, x, nullptr);
    x = Pointwise(CUDNN_POINTWISE_DIV, x, Reduce(CUDNN_REDUCE_TENSOR_ADD, x), shape.dtype);
    Product(x, array(2, shape.v), array(4, shape.out));
    return Choose(libraries.dnn, /*tensor_cores=*/true, kSpareWorkspace);
  }

 private:
  void Product(Descriptor a, Descriptor b, Descriptor out) {
    const Descriptor product =
        Make(CUDNN_BACKEND_MATMUL_DESCRIPTOR,
             {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT}});
    Add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, {{CUDNN_ATTR_OPERATION_MATMUL_ADESC, a},
                                                    {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b},
                                                    {CUDNN_ATTR_OPERATION_MATMUL_CDESC, out},
                                                    {CUDNN_ATTR_OPERATION_MATMUL_DESC, product}});
  }

  Descriptor Pointwise(cudnnPointwiseMode_t mode, Descriptor x, Descriptor b,
                       DType dtype = DType::kF32) {
    const Descriptor function =
        Make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
             {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode},
              {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT}});
    const Descriptor y = Inner(dtype, scores_);
    const Attribute common[] = {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function},
                                {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x},
                                {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y}};
    if (b) {
      Add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
          {common[0], common[1], common[2], {CUDNN_ATTR_OPERATION_POINTWISE_BDESC, b}});
    } else {
      Add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, {common[0], common[1], common[2]});
    }
    return y;
  }

  // Over the keys.
  Descriptor Reduce(cudnnReduceTensorOp_t fold, Descriptor x) {
    const Descriptor reduction =
        Make(CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
             {{CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, fold},
              {CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT}});
    const Descriptor y = Inner(DType::kF32, {{scores_[0], scores_[1], scores_[2], 1}});
    Add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
        {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x},
         {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y},
         {CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction}});
    return y;
  }

  std::array<int64_t, 4> scores_{};
};

}  // namespace

Error PlanConv(const Libraries& libraries, const ConvShape& shape, Routine*& routine) {
  return Plan<Conv>(routine, libraries, shape);
}

Error PlanAttention(const Libraries& libraries, const AttentionShape& shape, Routine*& routine) {
  return Plan<Attention>(routine, libraries, shape);
}

}  // namespace oarlock::cuda
