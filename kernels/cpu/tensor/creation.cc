// Kernels that make a tensor from attributes, sizes or the type of another.
#include "ops/paddle/creation.h"

#include <algorithm>

#include "kernels/cpu/tensor/common.h"

namespace oarlock::tensor_ops {
namespace {

// Fills the result with `values`, which has one element or all of them.
Kernel Filling(const Result& out, const Tensor& values) {
  return [=](KernelArgs& args) {
    if (values.size() == 1) {
      FillElements(args.Out(out), out.type.size(), values.data(), ElementBytes(out.type));
    } else {
      CopyBytes(args.Out(out), values.data(), values.byte_size());
    }
    return absl::OkStatus();
  };
}

// The one element of an operand, converted.
template <typename T>
T ReadScalar(const KernelArgs& args, const Operand& operand) {
  T value{};
  ConvertElements(operand.type.dtype(), args.In(operand), kDTypeOf<T>, &value, 1);
  return value;
}

absl::StatusOr<Kernel> PrepareFill(KernelSetup& setup, const Result& out) {
  if (const Operand value = setup.In("ValueTensor")) {
    return Kernel([=](KernelArgs& args) {
      std::byte element[16];
      if (!ConvertElements(value.type.dtype(), args.In(value), out.type.dtype(), element, 1)) {
        return Unsupported("ValueTensor is ", value.type, ", which does not convert");
      }
      FillElements(args.Out(out), out.type.size(), element, ElementBytes(out.type));
      return absl::OkStatus();
    });
  }
  OARLOCK_ASSIGN_OR_RETURN(const Tensor value, FillValue(setup, out.type.dtype()));
  return Filling(out, value);
}

absl::StatusOr<Kernel> PrepareZeros(KernelSetup&, const Result& out) {
  return Kernel([=](KernelArgs& args) {
    FillZeros(args.Out(out), out.type.byte_size());
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareAssignValue(KernelSetup& setup, const Result& out) {
  OARLOCK_ASSIGN_OR_RETURN(const Tensor values, ListedValues(setup, out.type.dtype()));
  OARLOCK_REQUIRE(values.size() == out.type.size(), "there are ", values.size(), " values for ",
                  out.type);
  return Filling(out, values);
}

absl::StatusOr<Kernel> PrepareShape(KernelSetup& setup, const Result& out) {
  return Filling(out, Tensor::FromInts(DType::kI32, out.type.dims(), setup.Input("Input").dims()));
}

absl::StatusOr<Kernel> PrepareRange(KernelSetup& setup, const Result& out) {
  const Operand start = setup.In("Start");
  const Operand step = setup.In("Step");
  return ForNumbers(out.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const T first = ReadScalar<T>(args, start);
      const T increment = ReadScalar<T>(args, step);
      for (int64_t i = 0; i < out.type.size(); ++i)
        args.Out<T>(out)[i] = RangeElement(first, increment, i);
      return absl::OkStatus();
    });
  });
}

absl::StatusOr<Kernel> PrepareOneHot(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In("X");
  const bool lenient = setup.Bool("allow_out_of_range");
  const Tensor one = Tensor::FromInts(out.type.dtype(), {}, Dims{1});
  const int64_t size = ElementBytes(out.type);
  return Kernel([=](KernelArgs& args) -> absl::Status {
    const int64_t depth = out.type.dim(-1);
    const Integers labels(args, x);
    FillZeros(args.Out(out), out.type.byte_size());
    for (int64_t i = 0; i < x.type.size(); ++i) {
      const bool inside = labels[i] >= 0 && labels[i] < depth;
      OARLOCK_REQUIRE(inside || lenient, "index ", labels[i], " is out of range for depth ", depth);
      if (inside) CopyBytes(args.Out(out) + (i * depth + labels[i]) * size, one.data(), size);
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareTriangle(KernelSetup& setup, const Result& out) {
  const Operand x = setup.In(setup.Has("X") ? "X" : "Out@GRAD");
  const int64_t diagonal = static_cast<int32_t>(setup.Int("diagonal"));
  const bool lower = setup.Bool("lower");
  return Kernel([=](KernelArgs& args) {
    const int64_t height = x.type.dim(-2);
    const int64_t width = x.type.dim(-1);
    const int64_t size = ElementBytes(x.type);
    CopyBytes(args.Out(out), args.In(x), x.type.byte_size());
    for (int64_t row = 0; row < x.type.size() / width; ++row) {
      const int64_t edge = std::clamp<int64_t>(row % height + diagonal + lower, 0, width);
      std::memset(args.Out(out) + (row * width + (lower ? edge : 0)) * size, 0,
                  (lower ? width - edge : edge) * size);
    }
    return absl::OkStatus();
  });
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("fill_constant fill_any_like fill_any fill_constant_batch_size_like", "Out",
                 PrepareFill);
  RegisterSingle("fill_zeros_like fill_zeros_like2 empty", "Out", PrepareZeros);
  RegisterSingle("assign_value", "Out", PrepareAssignValue);
  RegisterSingle("shape", "Out", PrepareShape);
  RegisterSingle("range", "Out", PrepareRange);
  RegisterSingle("one_hot one_hot_v2", "Out", PrepareOneHot);
  RegisterSingle("tril_triu", "Out", PrepareTriangle);
  RegisterSingle("tril_triu_grad", "X@GRAD", PrepareTriangle);
}

}  // namespace oarlock::tensor_ops
