// Pieces of the kernels that make, move and pick elements.
#pragma once

#include <string_view>

#include "kernels/kernel.h"

namespace oarlock::tensor_ops {

// Loops over fewer bytes than this stay on one thread.
inline constexpr int64_t kBytesPerThread = 64 << 10;
inline int64_t GrainFor(int64_t item_bytes) { return kBytesPerThread / (item_bytes + 1) + 1; }

inline int64_t ElementBytes(Type type) { return static_cast<int64_t>(SizeOf(type.dtype())); }

// Registers one factory for several op types, separated by spaces.
void RegisterAll(std::string_view types, const KernelFactory& factory);

// The same for ops that compute one result of a static size, in `slot`. The factory is called only
// if that result is present and has elements.
using SingleFactory = std::function<absl::StatusOr<Kernel>(KernelSetup&, const Result&)>;
void RegisterSingle(std::string_view types, std::string_view slot, const SingleFactory& factory);

// Fails for a result whose size a rule could not give because it is past the limits.
absl::Status RequireStatic(const Result& result);
absl::Status RequireF32(Type type);

// `element` has `size` bytes.
void FillElements(std::byte* target, int64_t count, const std::byte* element, int64_t size);
void FillZeros(void* target, int64_t bytes);

// Adds `count` elements of `source` to those of `target`. Strides are in elements.
using Adder = void (*)(std::byte* target, int64_t target_stride, const std::byte* source,
                       int64_t source_stride, int64_t count);
absl::StatusOr<Adder> AdderFor(DType dtype);

// Reads an operand that is i32 or i64.
class Integers {
 public:
  Integers(const KernelArgs& args, const Operand& operand)
      : data_(args.In<void>(operand)), wide_(operand.type.dtype() == DType::kI64) {}

  int64_t operator[](int64_t i) const { return wide_ ? At<int64_t>(i) : At<int32_t>(i); }

 private:
  // The operands of an op that looks up need not be aligned.
  template <typename T>
  T At(int64_t i) const {
    T value;
    std::memcpy(&value, static_cast<const char*>(data_) + i * sizeof(T), sizeof(T));
    return value;
  }

  const void* data_;
  bool wide_;
};

// Calls `prepare` with a zero of the C++ type that `dtype` names.
template <typename Prepare>
absl::StatusOr<Kernel> ForFloats(DType dtype, Prepare prepare) {
  if (dtype == DType::kF32) return prepare(float{});
  if (dtype == DType::kF64) return prepare(double{});
  return Unsupported("elements of type ", dtype, " are not supported");
}

template <typename Prepare>
absl::StatusOr<Kernel> ForNumbers(DType dtype, Prepare prepare) {
  if (dtype == DType::kI32) return prepare(int32_t{});
  if (dtype == DType::kI64) return prepare(int64_t{});
  return ForFloats(dtype, prepare);
}

}  // namespace oarlock::tensor_ops
