#include "support/tensor.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "absl/strings/str_join.h"
#include "support/mapping.h"
#include "support/status.h"

namespace oarlock {
namespace {

template <typename T>
Tensor FromValues(DType dtype, std::span<const int64_t> dims, std::span<const T> values) {
  Tensor tensor(dtype, dims);
  OARLOCK_CHECK(values.size() == 1 || values.size() == tensor.size());
  const int64_t given = std::min<int64_t>(std::ssize(values), tensor.size());
  OARLOCK_CHECK(ConvertElements(kDTypeOf<T>, values.data(), dtype, tensor.mutable_data(), given));
  // One value fills the rest by doubling.
  const int64_t bytes = tensor.byte_size();
  for (int64_t done = given * static_cast<int64_t>(SizeOf(dtype)); done < bytes; done *= 2)
    std::copy_n(tensor.data(), std::min(done, bytes - done), tensor.mutable_data() + done);
  return tensor;
}

template <typename T>
std::vector<T> ToValues(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  if (!ConvertElements(tensor.dtype(), tensor.data(), kDTypeOf<T>, values.data(), tensor.size()))
    return {};
  return values;
}

}  // namespace

std::optional<int64_t> ByteSize(DType dtype, std::span<const int64_t> dims) {
  auto bytes = static_cast<int64_t>(SizeOf(dtype));
  if (bytes == 0 || dims.size() > kMaxRank) return std::nullopt;
  // A zero does not excuse the other dimensions: strides multiply them too.
  bool empty = false;
  for (int64_t dim : dims) {
    empty |= dim == 0;
    if (dim < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes) ||
        bytes > kMaxTensorBytes) {
      return std::nullopt;
    }
  }
  return empty ? 0 : bytes;
}

// Huge pages spare a large array most of its page faults and TLB misses.
constexpr size_t kHugePage = 2 << 20;

void* AllocateAligned(size_t bytes) {
  void* memory =
      ::operator new(bytes, std::align_val_t{bytes < kHugePage ? kAlignment : kHugePage});
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return memory;
}

void FreeAligned(const void* memory, size_t bytes) {
  ::operator delete(const_cast<void*>(memory),
                    std::align_val_t{bytes < kHugePage ? kAlignment : kHugePage});
}

std::shared_ptr<std::byte> AllocateBytes(size_t bytes) {
  return {static_cast<std::byte*>(AllocateAligned(bytes)),
          [bytes](std::byte* data) { FreeAligned(data, bytes); }};
}

Tensor::Tensor(DType dtype, std::span<const int64_t> dims) : Tensor(dtype, dims, nullptr) {
  data_ = AllocateBytes(byte_size());
}

Tensor::Tensor(DType dtype, std::span<const int64_t> dims, std::shared_ptr<const std::byte> data)
    : dtype_(dtype), dims_(dims.begin(), dims.end()), data_(std::move(data)) {
  const std::optional<int64_t> bytes = ByteSize(dtype, dims);
  OARLOCK_CHECK(bytes.has_value());
  size_ = *bytes / static_cast<int64_t>(SizeOf(dtype));
}

Tensor Tensor::FromDoubles(DType dtype, std::span<const int64_t> dims,
                           std::span<const double> values) {
  return FromValues(dtype, dims, values);
}

Tensor Tensor::FromInts(DType dtype, std::span<const int64_t> dims,
                        std::span<const int64_t> values) {
  return FromValues(dtype, dims, values);
}

Tensor Tensor::Aligned() const {
  return !*this || reinterpret_cast<uintptr_t>(data()) % SizeOf(dtype_) == 0 ? *this : Copy();
}

Tensor Tensor::Copy() const {
  Tensor copy = *this;
  copy.data_ = AllocateBytes(byte_size());
  char* end = copy.mutable_data<char>();
  ReadInPieces({reinterpret_cast<const char*>(data()), static_cast<size_t>(byte_size())},
               [&](std::string_view piece) { end = std::ranges::copy(piece, end).out; });
  return copy;
}

Tensor Tensor::Reshaped(std::span<const int64_t> dims) const {
  Tensor reshaped(dtype_, dims, data_);
  OARLOCK_CHECK(reshaped.size_ == size_);
  return reshaped;
}

Tensor Tensor::Cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (!ByteSize(dtype, dims_)) return {};
  Tensor cast(dtype, dims_);
  cast.lod = lod;
  cast.rows = rows;
  return ConvertElements(dtype_, data(), dtype, cast.mutable_data(), size_) ? cast : Tensor();
}

std::vector<double> Tensor::ToDoubles() const { return ToValues<double>(*this); }

std::vector<int64_t> Tensor::ToInts() const { return ToValues<int64_t>(*this); }

std::string Tensor::TypeName() const {
  return absl::StrCat(dtype_, "[", absl::StrJoin(dims_, ","), "]");
}

}  // namespace oarlock
