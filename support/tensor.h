// Host tensors: weights, inputs, results and constants.
//
// Public, but for what is marked as internal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/dtype.h"

namespace oarlock {

inline constexpr int kMaxRank = 32;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 46;
inline constexpr size_t kAlignment = 64;

// Sequence offsets, outermost level first.
using Lod = std::vector<std::vector<int64_t>>;

// What makes a tensor a SelectedRows: its row i is row `ids[i]` of one with `height` rows.
struct Rows {
  std::vector<int64_t> ids;
  int64_t height = 0;
};

// Nothing if a dimension is negative, the type has no size, or a limit above is passed.
std::optional<int64_t> ByteSize(DType dtype, std::span<const int64_t> dims);

// Internal. Uninitialised memory at kAlignment. Throws std::bad_alloc, as `new` does.
std::shared_ptr<std::byte> AllocateBytes(size_t bytes);
// The same without an owner.
void* AllocateAligned(size_t bytes);
void FreeAligned(const void* memory, size_t bytes);

// Copies share their elements, which do not change once the tensor has been handed on.
class Tensor {
 public:
  Tensor() = default;
  // Uninitialised. Check sizes from outside with ByteSize first.
  Tensor(DType dtype, std::span<const int64_t> dims);
  // Over memory that `data` keeps alive, such as a mapped file.
  Tensor(DType dtype, std::span<const int64_t> dims, std::shared_ptr<const std::byte> data);

  // Converts to `dtype`. One value fills the whole tensor.
  static Tensor FromDoubles(DType dtype, std::span<const int64_t> dims,
                            std::span<const double> values);
  static Tensor FromInts(DType dtype, std::span<const int64_t> dims,
                         std::span<const int64_t> values);

  explicit operator bool() const { return dtype_ != DType::kUnknown; }
  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& dims() const { return dims_; }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return size_ * static_cast<int64_t>(SizeOf(dtype_)); }

  // Paddle does not pad its files, so mapped elements lie at any address. Read them with memcpy or
  // a conversion below, or take Aligned() first.
  const std::byte* data() const { return data_.get(); }
  const std::shared_ptr<const std::byte>& shared_data() const { return data_; }
  // Only for the code that allocated the tensor.
  template <typename T = std::byte>
  T* mutable_data() {
    return reinterpret_cast<T*>(const_cast<std::byte*>(data_.get()));
  }

  Tensor Aligned() const;  // Copies only if the elements are not aligned to their size.
  Tensor Copy() const;
  Tensor Reshaped(std::span<const int64_t> dims) const;
  Tensor Cast(DType dtype) const;  // Empty if ConvertElements cannot.
  // Empty if ConvertElements cannot.
  std::vector<double> ToDoubles() const;
  std::vector<int64_t> ToInts() const;

  std::string TypeName() const;  // "f32[2,3]"

  Lod lod;
  std::shared_ptr<const Rows> rows;

 private:
  DType dtype_ = DType::kUnknown;
  std::vector<int64_t> dims_;
  int64_t size_ = 0;
  std::shared_ptr<const std::byte> data_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// The inputs of one run.
using Batch = std::vector<NamedTensor>;

}  // namespace oarlock
