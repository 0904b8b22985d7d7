// Ops that make a tensor from attributes or sizes.
#include "ops/paddle/creation.h"

#include "kernels/cuda/ops/staged_kernel.h"

namespace oarlock::cuda {
namespace {

absl::Status FillConstant(StagedKernel& staged, const Place& out) {
  KernelSetup& setup = staged.setup;
  if (const Operand given = setup.In("ValueTensor")) {
    // The chain must be of the value's kind: 0.5 is true, and no 0.
    StagedKernel spread(setup, given.type.WithDims(out.dims));
    spread.Out(out, spread.In(Place(given).As({})));
    staged.Then(spread.Finish());
  } else {
    OARLOCK_ASSIGN_OR_RETURN(const Tensor value, tensor_ops::FillValue(setup, out.dtype));
    staged.Then(Filling(out, value));
  }
  return absl::OkStatus();
}

absl::Status Zeros(StagedKernel& staged, const Place& out) {
  staged.Then(Filling(out, 0));
  return absl::OkStatus();
}

absl::Status AssignValue(StagedKernel& staged, const Place& out) {
  OARLOCK_ASSIGN_OR_RETURN(const Tensor values, tensor_ops::ListedValues(staged.setup, out.dtype));
  OARLOCK_REQUIRE(values.size() == out.size, "there are ", values.size(), " values for ",
                  ToString(out.dims));
  staged.Then(Filling(out, values));
  return absl::OkStatus();
}

// Its bounds are setup data, so the elements are known now.
template <typename T>
Tensor Steps(const OpView& op, const Place& out) {
  Tensor values(kDTypeOf<T>, out.dims);
  const T first = *op.Data("Start")->Cast(kDTypeOf<T>).template mutable_data<T>();
  const T step = *op.Data("Step")->Cast(kDTypeOf<T>).template mutable_data<T>();
  for (int64_t i = 0; i < out.size; ++i)
    values.mutable_data<T>()[i] = tensor_ops::RangeElement(first, step, i);
  return values.Cast(out.dtype);
}

absl::Status Range(StagedKernel& staged, const Place& out) {
  const OpView& op = staged.setup;
  staged.Then(Filling(out, out.dtype == DType::kF64 ? Steps<double>(op, out)
                           : IsFloat(out.dtype)     ? Steps<float>(op, out)
                                                    : Steps<int64_t>(op, out)));
  return absl::OkStatus();
}

}  // namespace

OARLOCK_KERNELS {
  RegisterSingle("fill_constant fill_any_like fill_any fill_constant_batch_size_like", "Out",
                 FillConstant);
  RegisterSingle("fill_zeros_like fill_zeros_like2 empty", "Out", Zeros);
  RegisterSingle("assign_value", "Out", AssignValue);
  RegisterSingle("range", "Out", Range);
}

}  // namespace oarlock::cuda
