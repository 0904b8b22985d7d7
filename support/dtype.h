// Element types.
//
// Public.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace oarlock {

// The numbers are Paddle's, as in `dtype` attributes. Others are carried, and have size 0.
enum class DType : int32_t {
  kUnknown = -1,
  kBool = 0,
  kI16 = 1,
  kI32 = 2,
  kI64 = 3,
  kF16 = 4,
  kF32 = 5,
  kF64 = 6,
  kSizeT = 19,
  kU8 = 20,
  kI8 = 21,
  kBF16 = 22,
  kC64 = 23,
  kC128 = 24,
  kF8E4M3 = 32,
  kF8E5M2 = 33,
  kU16 = 36,
  kU32 = 37,
  kU64 = 38,
};

size_t SizeOf(DType dtype);
bool IsFloat(DType dtype);
bool IsInteger(DType dtype);  // Not bool.
inline bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
inline bool IsComplex(DType dtype) { return dtype == DType::kC64 || dtype == DType::kC128; }
// That of each part of a complex element; any other type is its own.
DType RealType(DType dtype);
// Whether `to` is another type that holds every value of `from`.
bool Widens(DType from, DType to);

// As in the text form: "f32", "i64", "bool"; "dtype35" for a number without a name.
std::string NameOf(DType dtype);
std::optional<DType> ParseDType(std::string_view name);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(NameOf(dtype));
}

template <typename T>
inline constexpr DType kDTypeOf = std::is_same_v<T, bool>      ? DType::kBool
                                  : std::is_same_v<T, int8_t>  ? DType::kI8
                                  : std::is_same_v<T, uint8_t> ? DType::kU8
                                  : std::is_same_v<T, int16_t> ? DType::kI16
                                  : std::is_same_v<T, int32_t> ? DType::kI32
                                  : std::is_same_v<T, int64_t> ? DType::kI64
                                  : std::is_same_v<T, float>   ? DType::kF32
                                  : std::is_same_v<T, double>  ? DType::kF64
                                                               : DType::kUnknown;

// Converts `count` elements as Paddle's `cast` does; neither side need be aligned. Returns false
// for a type without arithmetic here (8-bit floats, unknown numbers).
bool ConvertElements(DType from, const void* source, DType to, void* target, int64_t count);

}  // namespace oarlock
