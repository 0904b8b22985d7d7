// The types of values.
//
// Public, but for what is marked as internal.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"

namespace oarlock {

// A number, kDynamic, or a symbol. A symbol stands for an expression of the inputs' dimensions, or
// for one length that depends on data. Two dimensions with the same symbol are equal; two kDynamic
// need not be. Any negative dimension is open.
using Dim = int64_t;
using Dims = std::vector<Dim>;

inline constexpr Dim kDynamic = -1;

// Symbols also stand for unknown elements of integer tensors, where -1 is an ordinary number.
// Symbol 0 equals nothing, not even itself.
constexpr Dim SymbolDim(uint32_t id) { return std::numeric_limits<Dim>::min() + id; }
constexpr bool IsSymbol(Dim dim) { return dim <= SymbolDim(std::numeric_limits<uint32_t>::max()); }
constexpr uint32_t SymbolId(Dim dim) { return static_cast<uint32_t>(dim); }

// The numbers are Paddle's. Others are carried.
enum class TypeKind : int32_t {
  kNone = -1,  // Of an absent operand, an undeclared name, or a variable not yet written.
  kDense = 7,
  kSelectedRows = 8,
  kFeedList = 9,
  kFetchList = 10,
  kScopes = 11,
  kRankTable = 12,
  kArray = 13,  // Element type and dimensions are those of its elements.
  kPlaceList = 14,
  kReader = 15,
  kRaw = 17,
};

// Interned, so cheap to copy and compare.
class Type {
 public:
  Type() : storage_(&kNoType) {}
  // A ranked dense tensor.
  Type(DType dtype, const Dims& dims) : Type(TypeKind::kDense, dtype, dims) {}
  Type(TypeKind kind, DType dtype, const Dims& dims) : Type(kind, dtype, true, dims) {}
  static Type Unranked(TypeKind kind, DType dtype = DType::kUnknown) {
    return {kind, dtype, false, {}};
  }

  explicit operator bool() const { return kind() != TypeKind::kNone; }
  TypeKind kind() const { return storage_->kind; }
  bool dense() const { return kind() == TypeKind::kDense; }
  DType dtype() const { return storage_->dtype; }
  bool ranked() const { return storage_->ranked; }
  const Dims& dims() const { return storage_->dims; }
  int rank() const { return static_cast<int>(dims().size()); }
  // A negative axis counts from the end. The axis must exist.
  Dim dim(int64_t axis) const;

  // Dense, with every dimension a number and a size within the limits of support/tensor.h.
  bool IsStatic() const { return storage_->bytes >= 0; }
  int64_t size() const { return storage_->size; }        // Elements, or kDynamic.
  int64_t byte_size() const { return storage_->bytes; }  // kDynamic unless static.

  Type WithDims(const Dims& dims) const { return {kind(), dtype(), dims}; }
  Type WithDType(DType dtype) const { return {kind(), dtype, ranked(), dims()}; }
  Type WithKind(TypeKind kind) const { return {kind, dtype(), ranked(), dims()}; }

  // "f32[past+1,8]", "f32[?,8]", "f32[*]", "rows<f32[10,8]>", "array<i64[1]>", "scopes", "none".
  std::string ToString() const;

  // Internal.
  const void* key() const { return storage_; }

  friend bool operator==(Type a, Type b) { return a.storage_ == b.storage_; }

  template <typename Sink>
  friend void AbslStringify(Sink& sink, Type type) {
    sink.Append(type.ToString());
  }

 private:
  friend class TypeScope;
  struct Storage {
    TypeKind kind = TypeKind::kNone;
    DType dtype = DType::kUnknown;
    bool ranked = false;
    Dims dims;
    int64_t size = kDynamic;
    int64_t bytes = kDynamic;
  };
  static const Storage kNoType;

  Type(TypeKind kind, DType dtype, bool ranked, const Dims& dims);

  const Storage* storage_;
};

// "dense", "rows", "array", "scopes"; "kind25" for a number without a name.
std::string NameOf(TypeKind kind);
std::optional<TypeKind> ParseTypeKind(std::string_view name);

}  // namespace oarlock
