#include "kernels/cpu/tensor/common.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "support/threads.h"

namespace oarlock::tensor_ops {
namespace {

template <typename T>
void Add(std::byte* target, int64_t target_stride, const std::byte* source, int64_t source_stride,
         int64_t count) {
  T* sums = reinterpret_cast<T*>(target);
  const T* terms = reinterpret_cast<const T*>(source);
  if (target_stride == 1 && source_stride == 1) {
    for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
  } else {
    for (int64_t i = 0; i < count; ++i) sums[i * target_stride] += terms[i * source_stride];
  }
}

template <size_t kSize>
void Fill(std::byte* target, int64_t count, const std::byte* element) {
  std::byte value[kSize];
  std::memcpy(value, element, kSize);
  for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * kSize, value, kSize);
}

}  // namespace

void RegisterAll(std::string_view types, const KernelFactory& factory) {
  for (std::string_view type : absl::StrSplit(types, ' ')) {
    RegisterKernel(Device::kCpu, type, factory);
  }
}

void RegisterSingle(std::string_view types, std::string_view slot, const SingleFactory& factory) {
  RegisterAll(types, [slot, factory](KernelSetup& setup) -> absl::StatusOr<Kernel> {
    const Result out = setup.Out(slot);
    if (!out || out.type.size() == 0) return Kernel([](KernelArgs&) { return absl::OkStatus(); });
    OARLOCK_RETURN_IF_ERROR(RequireStatic(out));
    return factory(setup, out);
  });
}

absl::Status RequireStatic(const Result& result) {
  if (!result || result.type.IsStatic()) return absl::OkStatus();
  return Unsupported("a result of type ", result.type, " is too large, or no tensor");
}

absl::Status RequireF32(Type type) {
  if (type.dtype() == DType::kF32) return absl::OkStatus();
  return Unsupported("elements of type ", type.dtype(), " are not supported");
}

void FillElements(std::byte* target, int64_t count, const std::byte* element, int64_t size) {
  switch (size) {
    case 1:
      return Fill<1>(target, count, element);
    case 2:
      return Fill<2>(target, count, element);
    case 4:
      return Fill<4>(target, count, element);
    case 8:
      return Fill<8>(target, count, element);
    default:
      return Fill<16>(target, count, element);
  }
}

void FillZeros(void* target, int64_t bytes) {
  if (bytes == 0) return;
  ParallelFor(bytes, 4 * kBytesPerThread, [&](int64_t begin, int64_t end, int) {
    std::memset(static_cast<std::byte*>(target) + begin, 0, end - begin);
  });
}

absl::StatusOr<Adder> AdderFor(DType dtype) {
  // Unsigned sums wrap, and have the bits of the signed ones.
  switch (dtype) {
    case DType::kF32:
      return Add<float>;
    case DType::kF64:
      return Add<double>;
    case DType::kI32:
      return Add<uint32_t>;
    case DType::kI64:
      return Add<uint64_t>;
    default:
      return Unsupported("sums of type ", dtype, " are not supported");
  }
}

}  // namespace oarlock::tensor_ops
