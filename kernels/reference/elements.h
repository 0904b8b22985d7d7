// A reference kernel computes in the widest type of its kind (double, int64_t, uint64_t or a
// complex double), and rounds each result once. It shares no code with the tuned kernels.
#pragma once

#include <complex>
#include <span>
#include <vector>

#include "kernels/kernel.h"
#include "ops/prim/prim.h"

namespace oarlock::reference {

using Complex = std::complex<double>;

template <typename T>
inline constexpr DType kWide = std::is_same_v<T, Complex>    ? DType::kC128
                               : std::is_same_v<T, uint64_t> ? DType::kU64
                                                             : kDTypeOf<T>;

// `prepare` is called only if the result Out is present, and if it is static has elements.
void RegisterPrimitive(std::string_view name,
                       std::function<absl::StatusOr<Kernel>(KernelSetup&, Result)> prepare);

// Calls `prepare` with a zero of the type in which `dtype` is computed.
template <typename Prepare>
absl::StatusOr<Kernel> InWidest(DType dtype, Prepare prepare) {
  if (!ConvertElements(dtype, nullptr, DType::kF64, nullptr, 0))
    return Unsupported("elements of type ", dtype, " are not supported");
  if (ElementsOf(dtype) == kComplexes) return prepare(Complex());
  if (IsFloat(dtype)) return prepare(double{});
  return dtype == DType::kU64 ? prepare(uint64_t{}) : prepare(int64_t{});
}

// An operand's elements as T. They are copied only if they are stored as another type.
template <typename T>
class Loaded {
 public:
  Loaded(const KernelArgs& args, const Operand& operand) : data_(args.In<T>(operand)) {
    if (operand.type.dtype() == kWide<T>) return;
    copy_.resize(operand.type.size());
    ConvertElements(operand.type.dtype(), data_, kWide<T>, copy_.data(), operand.type.size());
    data_ = copy_.data();
  }
  const T* data() const { return data_; }
  const T& operator[](int64_t i) const { return data_[i]; }

 private:
  std::vector<T> copy_;
  const T* data_;
};

// Lets `compute` write a result's elements as T.
template <typename T, typename Compute>
absl::Status Store(KernelArgs& args, const Result& result, Compute compute) {
  if (result.type.dtype() == kWide<T>) {
    compute(args.Out<T>(result));
  } else {
    std::vector<T> wide(result.type.size());
    compute(wide.data());
    ConvertElements(kWide<T>, wide.data(), result.type.dtype(), args.Out(result), std::ssize(wide));
  }
  return absl::OkStatus();
}

// A maximum or minimum is NaN if either number is.
template <typename T>
T Combined(Combine combine, T a, T b) {
  if (combine == Combine::kAdd) return a + b;
  if (combine == Combine::kMul) return a * b;
  if constexpr (!std::is_same_v<T, Complex>) {
    if (combine == Combine::kMax) return a > b || std::isnan(a) ? a : b;
    if (combine == Combine::kMin) return a < b || std::isnan(a) ? a : b;
  }
  return b;
}

// In elements, for a tensor that is stored in order.
Dims StridesOf(const Dims& dims);

// The offset of each position in `dims`, in their order.
std::vector<int64_t> Offsets(const Dims& dims, const Dims& strides, int64_t first = 0);

// A tensor as lines along one axis: element i of line n is at Start(n) + i * stride.
struct Lines {
  Lines(const Dims& dims, int64_t axis);
  int64_t Start(int64_t line) const { return line / stride * stride * length + line % stride; }

  int64_t count;
  int64_t length;
  int64_t stride;
};

}  // namespace oarlock::reference
