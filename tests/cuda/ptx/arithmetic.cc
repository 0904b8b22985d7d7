// The instructions that only compute, as PTX's manual defines them. An approximate one is exact
// here.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/dtype.h"
#include "tests/cuda/ptx/kernel.h"

namespace oarlock::ptx {
namespace {

using Wide = __int128;
using UnsignedWide = unsigned __int128;
using I = const Instruction&;

template <typename T>
constexpr int kBits = 8 * sizeof(T);

template <typename T>
T FromBits(uint64_t bits) {
  T x;
  std::memcpy(&x, &bits, sizeof x);
  return x;
}

// A signed integer fills the register with its sign.
template <typename T>
uint64_t ToBits(T x) {
  if constexpr (std::is_same_v<T, float>) return std::bit_cast<uint32_t>(x);
  if constexpr (std::is_same_v<T, double>) return std::bit_cast<uint64_t>(x);
  return static_cast<uint64_t>(x);
}

// Makes a Compute of a lambda that takes the instruction and its operands in one lane.
template <typename Function>
Compute Lanewise(Function) {
  return []<typename R, typename... T>(R (Function::*)(I, T...) const) -> Compute {
    return [](I made, const Register* registers, Register& out) {
      [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        const uint64_t* const in[] = {registers[made.operands[kIndex]].data()...};
        for (int lane = 0; lane < kWarp; ++lane)
          out[lane] = ToBits(Function()(made, FromBits<T>(in[kIndex][lane])...));
      }(std::index_sequence_for<T...>());
    };
  }(&Function::operator());
}

// The outcomes for which a comparison holds.
enum Outcome : uint8_t { kLess = 1, kEqual = 2, kMore = 4, kUnordered = 8 };

int OutcomesOf(std::string_view relation) {
  if (relation == "nan") return kUnordered;
  if (relation == "num") return kLess | kEqual | kMore;
  static const std::map<std::string_view, int> kRelations = {
      {"eq", kEqual},         {"ne", kLess | kMore},  {"lt", kLess}, {"lo", kLess},
      {"le", kLess | kEqual}, {"ls", kLess | kEqual}, {"gt", kMore}, {"hi", kMore},
      {"ge", kMore | kEqual}, {"hs", kMore | kEqual}};
  return kRelations.at(relation.substr(0, 2)) | (relation.ends_with('u') ? kUnordered : 0);
}

template <typename T>
Compute ForAnyType(Instruction& made) {
  const std::string& name = made.words[0];
  if (name == "mov") return Lanewise([](I, T a) { return a; });
  if (name == "selp") return Lanewise([](I, T a, T b, uint8_t test) { return test ? a : b; });
  if (name == "neg") return Lanewise([](I, T a) -> T { return -a; });
  if (name == "add" && !made.Has("cc")) return Lanewise([](I, T a, T b) -> T { return a + b; });
  if (name == "sub" && !made.Has("cc")) return Lanewise([](I, T a, T b) -> T { return a - b; });
  if (name != "setp" || made.offset > 0 || made.Has("and") || made.Has("or")) return nullptr;
  made.option = OutcomesOf(made.words[1]);
  return Lanewise([](I self, T a, T b) {
    return (self.option & (a < b ? kLess : a == b ? kEqual : a > b ? kMore : kUnordered)) != 0;
  });
}

template <typename T>
Compute ForFloats(Instruction& made) {
  const std::string& name = made.words[0];
  if (made.Has("sat")) return nullptr;
  if (name == "mul") return Lanewise([](I, T a, T b) { return a * b; });
  if (name == "div") return Lanewise([](I, T a, T b) { return a / b; });
  if (name == "fma") return Lanewise([](I, T a, T b, T c) { return std::fma(a, b, c); });
  if (name == "abs") return Lanewise([](I, T a) { return std::abs(a); });
  if (name == "min") return Lanewise([](I, T a, T b) { return std::fmin(a, b); });
  if (name == "max") return Lanewise([](I, T a, T b) { return std::fmax(a, b); });
  if (name == "copysign") return Lanewise([](I, T a, T b) { return std::copysign(b, a); });
  if (name == "rcp") return Lanewise([](I, T a) { return 1 / a; });
  if (name == "sqrt") return Lanewise([](I, T a) { return std::sqrt(a); });
  if (name == "rsqrt") return Lanewise([](I, T a) -> T { return 1 / std::sqrt(double{a}); });
  if (name == "ex2") return Lanewise([](I, T a) { return std::exp2(a); });
  if (name == "lg2") return Lanewise([](I, T a) { return std::log2(a); });
  return ForAnyType<T>(made);
}

// Sums that take a carry, give one, or both. The second result is the carry.
template <typename T>
Compute WithCarry(Instruction& made) {
  using U = std::make_unsigned_t<T>;
  const std::string& name = made.words[0];
  const bool multiplies = name.starts_with("mad");
  if (!multiplies) made.operands[2] = std::exchange(made.operands[1], kZero);
  made.operands[3] = name.ends_with('c') ? kCarry : kZero;
  made.option = made.Has("hi") ? 2 : multiplies ? 1 : name.starts_with("sub") ? -1 : 0;
  return Lanewise([](I self, T a, T b, U c, uint8_t carry) -> U {
    const UnsignedWide product = static_cast<UnsignedWide>(a) * static_cast<UnsignedWide>(b);
    const Wide first = static_cast<U>(self.option == 2   ? product >> kBits<T>
                                      : self.option == 1 ? product
                                                         : a);
    const Wide sum = self.option < 0 ? first - c - carry : first + c + carry;
    return self.offset == 0 ? sum : sum >> kBits<T> & 1;
  });
}

template <typename T>
Compute ForBits(Instruction& made) {
  using U = std::make_unsigned_t<T>;
  const std::string& name = made.words[0];
  if (name == "and") return Lanewise([](I, T a, T b) -> T { return a & b; });
  if (name == "or") return Lanewise([](I, T a, T b) -> T { return a | b; });
  if (name == "xor") return Lanewise([](I, T a, T b) -> T { return a ^ b; });
  if (name == "not") return Lanewise([](I, T a) -> T { return ~a; });
  if (name == "clz") return Lanewise([](I, U a) { return std::countl_zero(a); });
  if (name == "shl")
    return Lanewise([](I, U a, uint32_t n) -> T { return n < kBits<T> ? a << n : 0; });
  if (name == "shr")
    return Lanewise([](I, T a, uint32_t n) -> T { return Wide{a} >> std::min(n, 64U); });
  if (name == "shf") {
    made.option = made.Has("l") | made.Has("clamp") << 1;
    return Lanewise([](I self, uint32_t low, uint32_t high, uint32_t n) -> uint32_t {
      const uint64_t both = uint64_t{high} << 32 | low;
      n = self.option & 2 ? std::min(n, 32U) : n % 32;
      return self.option & 1 ? both << n >> 32 : both >> n;
    });
  }
  if (name == "bfi") {
    return Lanewise([](I, U field, U into, uint8_t start, uint8_t length) -> U {
      const UnsignedWide mask = ((UnsignedWide{1} << length % 128) - 1) << start % 128;
      return (into & ~mask) | (UnsignedWide{field} << start % 128 & mask);
    });
  }
  if (name == "bfe") {
    return Lanewise([](I, T a, uint8_t start, uint8_t length) -> T {
      const int spare = 128 - std::clamp<int>(length, 1, 64);
      const UnsignedWide top = static_cast<UnsignedWide>(Wide{a} >> start % 128) << spare;
      return std::is_signed_v<T> ? static_cast<Wide>(top) >> spare : top >> spare;
    });
  }
  if (name == "prmt" && made.words.size() == 2) {
    return Lanewise([](I, uint32_t low, uint32_t high, uint32_t choices) {
      uint32_t out = 0;
      for (int i = 0; i < 4; ++i, choices >>= 4) {
        const auto byte = static_cast<int8_t>((uint64_t{high} << 32 | low) >> choices % 8 * 8);
        out |= uint32_t{static_cast<uint8_t>(choices & 8 ? byte >> 7 : byte)} << 8 * i;
      }
      return out;
    });
  }
  made.option = kBits<T> / made.count;
  if (name == "unpack") return Lanewise([](I self, U a) { return a >> self.option * self.offset; });
  if (name != "pack") return ForAnyType<T>(made);
  return Lanewise([](I self, U a, U b, U c, U d) {
    UnsignedWide all = 0;
    for (const U part : {d, c, b, a}) all = all << self.option | part % (1ULL << self.option);
    return static_cast<U>(all);
  });
}

template <typename T>
Compute ForIntegers(Instruction& made) {
  const std::string& name = made.words[0];
  if (made.Has("cc") || name == "addc" || name == "subc" || name == "madc")
    return WithCarry<T>(made);
  // A product has no third operand, and so adds the register that is always 0.
  if (name == "mul" || name == "mad") {
    if (made.Has("lo")) return Lanewise([](I, T a, T b, T c) -> T { return a * b + c; });
    if (made.Has("wide"))
      return Lanewise([](I, T a, T b, uint64_t c) { return ToBits(a) * ToBits(b) + c; });
    return Lanewise([](I, T a, T b, T c) -> T {
      return (static_cast<UnsignedWide>(a) * static_cast<UnsignedWide>(b) >> kBits<T>)+c;
    });
  }
  if (name == "dp4a" && made.words[1] == made.words[2]) {
    return Lanewise([](I, uint32_t a, uint32_t b, T sum) {
      using Byte = std::conditional_t<std::is_signed_v<T>, int8_t, uint8_t>;
      for (int i = 0; i < 32; i += 8) sum += static_cast<Byte>(a >> i) * static_cast<Byte>(b >> i);
      return sum;
    });
  }
  if (name == "div") return Lanewise([](I, T a, T b) -> T { return b == 0 ? -1 : Wide{a} / b; });
  if (name == "rem") return Lanewise([](I, T a, T b) -> T { return b == 0 ? -1 : Wide{a} % b; });
  if (name == "min") return Lanewise([](I, T a, T b) { return std::min(a, b); });
  if (name == "max") return Lanewise([](I, T a, T b) { return std::max(a, b); });
  if (name == "abs") return Lanewise([](I, T a) -> T { return a > 0 ? a : -a; });
  return ForBits<T>(made);
}

// Calls `visit` with a value of the type that a word such as s32 names.
template <typename Visit>
Compute WithType(std::string_view type, Visit visit) {
  if (type == "f32") return visit(float{});
  if (type == "f64") return visit(double{});
  const auto sized = [&](auto signed_value) {
    return type[0] == 's' ? visit(signed_value)
                          : visit(std::make_unsigned_t<decltype(signed_value)>{});
  };
  if (type.substr(1) == "8") return sized(int8_t{});
  if (type.substr(1) == "16" && type[0] != 'f') return sized(int16_t{});
  if (type.substr(1) == "32") return sized(int32_t{});
  return type.substr(1) == "64" ? sized(int64_t{}) : nullptr;
}

enum Finish : uint8_t { kToInteger = 1, kSaturates = 2 };

template <typename To, typename From>
To Converted(I self, From x) {
  if constexpr (std::is_floating_point_v<From>) {
    if (self.option & kToInteger) x = std::nearbyint(x);
    if (self.option & kSaturates) x = std::isnan(x) ? 0 : std::clamp<From>(x, 0, 1);
    if constexpr (std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (std::isnan(x)) return 0;
      if (x <= static_cast<From>(Limits::min())) return Limits::min();
      if (x >= static_cast<From>(Limits::max())) return Limits::max();
    }
  }
  return static_cast<To>(x);
}

Compute ForConversion(Instruction& made) {
  const std::string& to = made.words.rbegin()[1];
  const std::string& from = made.words.back();
  if (to.ends_with("f16") || from.ends_with("f16")) {
    made.option = static_cast<int>(*ParseDType(to)) << 8 | static_cast<int>(*ParseDType(from));
    return Lanewise([](I self, uint64_t bits) {
      uint64_t out = 0;
      ConvertElements(DType{self.option & 255}, &bits, DType{self.option >> 8}, &out, 1);
      return out;
    });
  }
  made.option =
      (made.words[1].ends_with('i') ? kToInteger : 0) | (made.Has("sat") ? kSaturates : 0);
  return WithType(to, [&]<typename To>(To) {
    return WithType(from, []<typename From>(From) {
      return Lanewise([](I self, From x) { return Converted<To>(self, x); });
    });
  });
}

Compute ComputeOf(Instruction& made) {
  const std::string& name = made.words[0];
  if (name == "cvt") return ForConversion(made);
  if (name == "cvta") {
    if (!made.Has("shared")) return Lanewise([](I, uint64_t address) { return address; });
    return Lanewise([](I, uint64_t address) { return address ^ StartOf(Space::kShared); });
  }
  if (made.words.back() == "pred") {
    if (name == "not") return Lanewise([](I, uint8_t a) { return !a; });
    if (name == "mov") return Lanewise([](I, uint8_t a) { return a != 0; });
    return ForBits<uint32_t>(made);
  }
  return WithType(made.words.back(), [&]<typename T>(T) -> Compute {
    if constexpr (std::is_floating_point_v<T>) {
      return ForFloats<T>(made);
    } else if constexpr (sizeof(T) > 1) {
      return ForIntegers<T>(made);
    } else {
      return nullptr;
    }
  });
}

}  // namespace

void Decode(Instruction& instruction) {
  const auto rounds = [&](const std::string& mode) {
    return instruction.Has(mode) || instruction.Has(mode + "i");
  };
  instruction.rounding = rounds("rz")   ? FE_TOWARDZERO
                         : rounds("rm") ? FE_DOWNWARD
                         : rounds("rp") ? FE_UPWARD
                                        : FE_TONEAREST;
  instruction.compute = ComputeOf(instruction);
  if (!instruction.compute)
    Stop(absl::StrCat("the interpreter lacks ", absl::StrJoin(instruction.words, ".")));
}

}  // namespace oarlock::ptx
