#include "support/dtype.h"

#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "hwy/base.h"
#include "support/halves.h"

namespace oarlock {
namespace {

struct Facts {
  DType dtype;
  std::string_view name;
  size_t size;
};

constexpr Facts kFacts[] = {
    {DType::kF32, "f32", 4},         {DType::kI64, "i64", 8},       {DType::kI32, "i32", 4},
    {DType::kBool, "bool", 1},       {DType::kF64, "f64", 8},       {DType::kF16, "f16", 2},
    {DType::kBF16, "bf16", 2},       {DType::kI8, "i8", 1},         {DType::kU8, "u8", 1},
    {DType::kI16, "i16", 2},         {DType::kU16, "u16", 2},       {DType::kU32, "u32", 4},
    {DType::kU64, "u64", 8},         {DType::kSizeT, "size_t", 8},  {DType::kC64, "c64", 8},
    {DType::kC128, "c128", 16},      {DType::kF8E4M3, "f8e4m3", 1}, {DType::kF8E5M2, "f8e5m2", 1},
    {DType::kUnknown, "unknown", 0},
};

const Facts* Find(DType dtype) {
  for (const Facts& facts : kFacts) {
    if (facts.dtype == dtype) return &facts;
  }
  return nullptr;
}

// `x` as a float whose last bit is set if anything was cut off. Rounding that to fewer bits gives
// what rounding `x` itself would, where the nearest float might land on a tie.
template <typename From>
float RoundToOdd(From x) {
  const auto nearest = static_cast<float>(x);
  if constexpr (sizeof(From) < sizeof(float) || std::is_same_v<From, float>) return nearest;
  static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold every integer");
  const auto exact = static_cast<long double>(x);
  if (nearest == exact || std::isnan(nearest)) return nearest;
  const uint32_t excess = std::abs(nearest) > std::abs(exact) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - excess) | 1);
}

template <typename T>
constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

template <typename To, typename From>
To Convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, hwy::bfloat16_t>) {
    return Convert<To>(hwy::F32FromBF16(x));
  } else if constexpr (std::is_same_v<From, hwy::float16_t>) {
    return Convert<To>(hwy::F32FromF16(x));
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(x);
  } else if constexpr (kIsComplex<From>) {
    return Convert<To>(x.real());
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(x));
  } else if constexpr (std::is_same_v<To, hwy::bfloat16_t>) {
    return hwy::BF16FromF32(RoundToOdd(x));
  } else if constexpr (std::is_same_v<To, hwy::float16_t>) {
    return hwy::F16FromF32(RoundToOdd(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    // Out of range is undefined in C++; this is what x86, and so Paddle, gives.
    using Wide =
        std::conditional_t<(sizeof(To) > 4 || std::is_same_v<To, uint32_t>), int64_t, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    return static_cast<To>(std::abs(x) < -static_cast<From>(kLowest) ? static_cast<Wide>(x)
                                                                     : kLowest);
  } else {
    return static_cast<To>(x);
  }
}

template <typename Visitor>
bool Visit(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(bool{});
    case DType::kI8:
      return visit(int8_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kI64:
      return visit(int64_t{});
    case DType::kU64:
    case DType::kSizeT:
      return visit(uint64_t{});
    case DType::kF16:
      return visit(hwy::float16_t{});
    case DType::kBF16:
      return visit(hwy::bfloat16_t{});
    case DType::kF32:
      return visit(float{});
    case DType::kF64:
      return visit(double{});
    case DType::kC64:
      return visit(std::complex<float>{});
    case DType::kC128:
      return visit(std::complex<double>{});
    default:
      return false;
  }
}

}  // namespace

size_t SizeOf(DType dtype) {
  const Facts* facts = Find(dtype);
  return facts ? facts->size : 0;
}

bool IsFloat(DType dtype) {
  using enum DType;
  return dtype == kF32 || dtype == kF64 || dtype == kF16 || dtype == kBF16 || dtype == kF8E4M3 ||
         dtype == kF8E5M2;
}

bool IsInteger(DType dtype) {
  using enum DType;
  return SizeOf(dtype) != 0 && !IsFloat(dtype) && dtype != kBool && !IsComplex(dtype);
}

DType RealType(DType dtype) {
  return dtype == DType::kC64 ? DType::kF32 : dtype == DType::kC128 ? DType::kF64 : dtype;
}

bool Widens(DType from, DType to) {
  if (from == DType::kBool) return IsInteger(to) || IsFloat(to);
  if (SizeOf(to) <= SizeOf(from)) return false;
  if (IsFloat(to)) return IsFloat(from) || IsInteger(from);
  return IsInteger(from) && IsInteger(to) && NameOf(to)[0] == 'i';
}

std::string NameOf(DType dtype) {
  const Facts* facts = Find(dtype);
  return facts ? std::string(facts->name) : absl::StrCat("dtype", static_cast<int32_t>(dtype));
}

std::optional<DType> ParseDType(std::string_view name) {
  for (const Facts& facts : kFacts) {
    if (facts.name == name) return facts.dtype;
  }
  int32_t number = 0;
  if (absl::ConsumePrefix(&name, "dtype") && absl::SimpleAtoi(name, &number)) return DType{number};
  return std::nullopt;
}

bool ConvertElements(DType from, const void* source, DType to, void* target, int64_t count) {
  int64_t first = 0;
  if (IsHalf(from) && to == DType::kF32) first = WidenHalves(from, source, target, count);
  if (from == DType::kF32 && IsHalf(to)) first = RoundToHalves(to, source, target, count);
  return Visit(from, [&]<typename From>(From) {
    return Visit(to, [&]<typename To>(To) {
      // A file may hold any byte where a bool should be.
      using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
      for (int64_t i = first; i < count; ++i) {
        Stored x;
        std::memcpy(static_cast<void*>(&x), static_cast<const char*>(source) + i * sizeof x,
                    sizeof x);
        const To y = Convert<To>(static_cast<From>(x));
        std::memcpy(static_cast<char*>(target) + i * sizeof y, &y, sizeof y);
      }
      return true;
    });
  });
}

}  // namespace oarlock
