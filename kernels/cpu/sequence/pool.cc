// Kernels that combine the rows of each sequence.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/dense/gemm.h"
#include "kernels/cpu/tensor/common.h"
#include "kernels/cpu/tensor/offsets.h"

namespace oarlock::tensor_ops {
namespace {

enum class Pooling : uint8_t { kAverage, kSum, kSqrt, kMax, kFirst, kLast };

absl::StatusOr<Pooling> PoolingOf(const OpView& op) {
  constexpr std::string_view kNames[] = {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"};
  const auto* found = std::ranges::find(kNames, op.String("pooltype"));
  OARLOCK_REQUIRE(found != std::end(kNames), "pooltype '", op.String("pooltype"), "' is unknown");
  return static_cast<Pooling>(found - kNames);
}

// Every pooling but the maximum is the sum of some rows, divided by a number.
struct Summands {
  Summands(Pooling pooling, int64_t first, int64_t last) : begin(first), end(last) {
    const auto length = static_cast<float>(end - begin);
    if (pooling == Pooling::kAverage) divisor = length;
    if (pooling == Pooling::kSqrt) divisor = std::sqrt(length);
    if (pooling == Pooling::kFirst) end = std::min(end, begin + 1);
    if (pooling == Pooling::kLast) begin = std::max(begin, end - 1);
  }

  int64_t begin;
  int64_t end;
  float divisor = 1;
};

// Of the first greatest element in a column.
int64_t RowOfMaximum(const float* column, int64_t width, int64_t begin, int64_t end) {
  int64_t best = begin;
  for (int64_t row = begin + 1; row < end; ++row) {
    if (column[row * width] > column[best * width]) best = row;
  }
  return best;
}

absl::StatusOr<Kernel> PreparePool(KernelSetup& setup) {
  const Operand x = setup.In("X");
  const Result out = setup.Out("Out");
  const Result maxima = setup.Out("MaxIndex");
  OARLOCK_REQUIRE(out, "the output Out is missing");
  OARLOCK_RETURN_IF_ERROR(RequireF32(x.type));
  OARLOCK_ASSIGN_OR_RETURN(const Pooling pooling, PoolingOf(setup));
  const auto padding = static_cast<float>(setup.Float("pad_value"));
  const int64_t width = Product(x.type.dims(), 1, x.type.rank());
  return Kernel([=, dims = x.type.dims()](KernelArgs& args) mutable -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    dims[0] = SequenceCount(offsets);
    OARLOCK_RETURN_IF_ERROR(args.Allocate(out, dims));
    OARLOCK_RETURN_IF_ERROR(args.Allocate(maxima, dims));
    if (maxima) std::fill_n(args.Out<int32_t>(maxima), dims[0] * width, -1);
    const float* rows = args.In<float>(x);
    for (int64_t i = 0; i < dims[0]; ++i) {
      float* pooled = args.Out<float>(out) + i * width;
      const auto [begin, end, divisor] = Summands(pooling, offsets[i], offsets[i + 1]);
      std::fill_n(pooled, width, begin == end ? padding : 0);
      if (begin == end) continue;
      if (pooling == Pooling::kMax) {
        for (int64_t j = 0; j < width; ++j) {
          const int64_t row = RowOfMaximum(rows + j, width, begin, end);
          pooled[j] = rows[row * width + j];
          if (maxima) args.Out<int32_t>(maxima)[i * width + j] = static_cast<int32_t>(row);
        }
        continue;
      }
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t j = 0; j < width; ++j) pooled[j] += rows[row * width + j];
      }
      for (int64_t j = 0; j < width; ++j) pooled[j] /= divisor;
    }
    args.SetLod(out, Lod(args.lod(x).begin(), args.lod(x).end() - 1));
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PreparePoolGrad(KernelSetup& setup, const Result& x_grad) {
  const Operand x = setup.In("X");
  const Operand out_grad = setup.In("Out@GRAD");
  OARLOCK_RETURN_IF_ERROR(RequireF32(x.type));
  OARLOCK_RETURN_IF_ERROR(RequireF32(out_grad.type));
  OARLOCK_ASSIGN_OR_RETURN(const Pooling pooling, PoolingOf(setup));
  const int64_t width = x.type.size() / x.type.dim(0);
  return Kernel([=](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    OARLOCK_REQUIRE(out_grad.type.size() == SequenceCount(offsets) * width, "Out@GRAD is ",
                    out_grad.type, ", but X has ", SequenceCount(offsets), " sequences");
    float* rows = args.Out<float>(x_grad);
    FillZeros(rows, x_grad.type.byte_size());
    for (int64_t i = 0; i < SequenceCount(offsets); ++i) {
      const float* pooled = args.In<float>(out_grad) + i * width;
      const auto [begin, end, divisor] = Summands(pooling, offsets[i], offsets[i + 1]);
      if (pooling == Pooling::kMax && begin < end) {
        for (int64_t j = 0; j < width; ++j) {
          rows[RowOfMaximum(args.In<float>(x) + j, width, begin, end) * width + j] = pooled[j];
        }
        continue;
      }
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t j = 0; j < width; ++j) rows[row * width + j] = pooled[j] / divisor;
      }
    }
    args.SetLod(x_grad, args.lod(x));
    return absl::OkStatus();
  });
}

// Paddle subtracts no maximum here, but the values are the same wherever its own are finite.
absl::StatusOr<Kernel> PrepareSoftmax(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(out.type));
  return Kernel([out, x = setup.In("X")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    const float* in = args.In<float>(x);
    float* shares = args.Out<float>(out);
    for (int64_t i = 0; i < SequenceCount(offsets); ++i) {
      const float* top = std::max_element(in + offsets[i], in + offsets[i + 1]);
      float sum = 0;
      for (int64_t j = offsets[i]; j < offsets[i + 1]; ++j)
        sum += shares[j] = std::exp(in[j] - *top);
      for (int64_t j = offsets[i]; j < offsets[i + 1]; ++j) shares[j] /= sum;
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareSoftmaxGrad(KernelSetup& setup, const Result& x_grad) {
  OARLOCK_RETURN_IF_ERROR(RequireF32(x_grad.type));
  return Kernel([x_grad, x = setup.In("X"), out = setup.In("Out"),
                 out_grad = setup.In("Out@GRAD")](KernelArgs& args) -> absl::Status {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    const float* shares = args.In<float>(out);
    const float* gradients = args.In<float>(out_grad);
    for (int64_t i = 0; i < SequenceCount(offsets); ++i) {
      const float mean = std::inner_product(shares + offsets[i], shares + offsets[i + 1],
                                            gradients + offsets[i], 0.0F);
      for (int64_t j = offsets[i]; j < offsets[i + 1]; ++j) {
        args.Out<float>(x_grad)[j] = (gradients[j] - mean) * shares[j];
      }
    }
    return absl::OkStatus();
  });
}

// One product for each place in the context, over the rows that have a neighbour there.
// The rows of X that each place of the filter meets.
class Context {
 public:
  explicit Context(KernelSetup& setup)
      : x(setup.In("X")),
        filter(setup.In("Filter")),
        depth(x.type.dim(1)),
        width(filter.type.dim(1)),
        start_(static_cast<int32_t>(setup.Int("contextStart"))),
        places_(setup.Int("contextLength")) {}

  static absl::Status Check(KernelSetup& setup) {
    if (setup.Bool("paddingTrainable")) return Unsupported("paddingTrainable is not supported");
    return RequireF32(setup.Input("X"));
  }

  // Calls `visit(rows, offset in X, in Filter, in Out)`.
  template <typename Visit>
  absl::Status ForEach(const KernelArgs& args, Visit visit) const {
    OARLOCK_ASSIGN_OR_RETURN(const Offsets offsets, RowOffsets(args, x));
    for (int64_t i = 0; i < SequenceCount(offsets); ++i) {
      for (int64_t place = 0; place < places_; ++place) {
        const int64_t shift = start_ + place;
        const int64_t first = offsets[i] + std::max<int64_t>(-shift, 0);
        const int64_t count = offsets[i + 1] - offsets[i] - std::abs(shift);
        if (count > 0) visit(count, (first + shift) * depth, place * depth * width, first * width);
      }
    }
    return absl::OkStatus();
  }

  Operand x;
  Operand filter;
  int64_t depth;
  int64_t width;

 private:
  int64_t start_;
  int64_t places_;
};

absl::StatusOr<Kernel> PrepareConv(KernelSetup& setup, const Result& out) {
  OARLOCK_RETURN_IF_ERROR(Context::Check(setup));
  return Kernel([out, c = Context(setup)](KernelArgs& args) {
    FillZeros(args.Out(out), out.type.byte_size());
    return c.ForEach(args, [&](int64_t rows, int64_t in_x, int64_t in_filter, int64_t in_out) {
      Gemm(false, false, rows, c.width, c.depth, 1, args.In<float>(c.x) + in_x, c.depth,
           args.In<float>(c.filter) + in_filter, c.width, 1, args.Out<float>(out) + in_out,
           c.width);
    });
  });
}

absl::StatusOr<Kernel> PrepareConvGrad(KernelSetup& setup) {
  OARLOCK_RETURN_IF_ERROR(Context::Check(setup));
  const Operand out_grad = setup.In("Out@GRAD");
  const Result x_grad = setup.Out("X@GRAD");
  const Result filter_grad = setup.Out("Filter@GRAD");
  return Kernel([=, c = Context(setup)](KernelArgs& args) {
    if (x_grad) FillZeros(args.Out(x_grad), x_grad.type.byte_size());
    if (filter_grad) FillZeros(args.Out(filter_grad), filter_grad.type.byte_size());
    return c.ForEach(args, [&](int64_t rows, int64_t in_x, int64_t in_filter, int64_t in_out) {
      const float* gradient = args.In<float>(out_grad) + in_out;
      if (x_grad) {
        Gemm(false, true, rows, c.depth, c.width, 1, gradient, c.width,
             args.In<float>(c.filter) + in_filter, c.width, 1, args.Out<float>(x_grad) + in_x,
             c.depth);
      }
      if (filter_grad) {
        Gemm(true, false, c.depth, c.width, rows, 1, args.In<float>(c.x) + in_x, c.depth, gradient,
             c.width, 1, args.Out<float>(filter_grad) + in_filter, c.width);
      }
    });
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterAll("sequence_pool", PreparePool);
  RegisterSingle("sequence_pool_grad", "X@GRAD", PreparePoolGrad);
  RegisterSingle("sequence_softmax", "Out", PrepareSoftmax);
  RegisterSingle("sequence_softmax_grad", "X@GRAD", PrepareSoftmaxGrad);
  RegisterSingle("sequence_conv", "Out", PrepareConv);
  RegisterAll("sequence_conv_grad", PrepareConvGrad);
}

}  // namespace oarlock::tensor_ops
