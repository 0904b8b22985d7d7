#include "kernels/elementwise/complex.h"

#include <complex>
#include <functional>

namespace oarlock::elementwise {
namespace {

// Where the element at `index` of the result comes from, in an operand with aligned `dims`.
int64_t SourceOf(int64_t index, const Dims& result, const Dims& dims) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t axis = result.size(); axis-- > 0; stride *= dims[axis]) {
    offset += index % result[axis] % dims[axis] * stride;
    index /= result[axis];
  }
  return offset;
}

template <typename T>
absl::StatusOr<Kernel> Prepare(const FormulaCall& call, KernelSetup& setup) {
  std::function<T(T, T)> combine;
  if (call.formula == "add") combine = std::plus<>();
  if (call.formula == "sub") combine = std::minus<>();
  if (call.formula == "mul") combine = std::multiplies<>();
  if (call.formula == "div") combine = std::divides<>();
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  const Result out = setup.Out("Out");
  if (!combine || !y || !x.type.dense()) return Unsupported("complex numbers are not supported");
  return Kernel([=](KernelArgs& args) {
    for (int64_t i = 0; i < out.type.size(); ++i) {
      args.Out<T>(out)[i] =
          combine(args.In<T>(x)[SourceOf(i, out.type.dims(), call.arguments[0].dims)],
                  args.In<T>(y)[SourceOf(i, out.type.dims(), call.arguments[1].dims)]);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<Kernel> PrepareComplex(const FormulaCall& call, KernelSetup& setup) {
  return setup.Input("X").dtype() == DType::kC64 ? Prepare<std::complex<float>>(call, setup)
                                                 : Prepare<std::complex<double>>(call, setup);
}

}  // namespace oarlock::elementwise
