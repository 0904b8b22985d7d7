// The scalar functions, compare, select and convert.
#include <algorithm>
#include <cmath>

#include "kernels/reference/elements.h"
#include "kernels/reference/special.h"

namespace oarlock::reference {
namespace {

// Each function's parameters say for which of the wide types it exists.
template <typename T>
concept Inexact = !std::integral<T>;
template <typename T>
concept Ordered = !std::same_as<T, Complex>;
template <typename T>
concept Real = std::same_as<T, double>;

template <typename Function>
absl::StatusOr<Kernel> PrepareScalar(KernelSetup& setup, Result out, Function function) {
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  return InWidest(x.type.dtype(), [&]<typename T>(T) -> absl::StatusOr<Kernel> {
    if constexpr (std::is_invocable_v<Function, T>) {
      return Kernel([=](KernelArgs& args) {
        const Loaded<T> a(args, x);
        return Store<decltype(function(T()))>(args, out, [&](auto* result) {
          std::transform(a.data(), a.data() + out.type.size(), result, function);
        });
      });
    } else if constexpr (std::is_invocable_v<Function, T, T>) {
      return Kernel([=](KernelArgs& args) {
        const Loaded<T> a(args, x);
        const Loaded<T> b(args, y);
        return Store<decltype(function(T(), T()))>(args, out, [&](auto* result) {
          std::transform(a.data(), a.data() + out.type.size(), b.data(), result, function);
        });
      });
    } else {
      return Internal("it has no reference for ", x.type.dtype());
    }
  });
}

template <typename Function>
void Register(std::string_view name, Function function) {
  RegisterPrimitive(
      name, [=](KernelSetup& setup, Result out) { return PrepareScalar(setup, out, function); });
}

template <typename Function>
void RegisterDivision(std::string_view name, Function function) {
  RegisterPrimitive(name, [=](KernelSetup& setup, Result out) -> absl::StatusOr<Kernel> {
    OARLOCK_ASSIGN_OR_RETURN(Kernel divide, PrepareScalar(setup, out, function));
    const Operand y = setup.In("Y");
    if (!IsInteger(y.type.dtype())) return divide;
    return Kernel([=](KernelArgs& args) {
      const Loaded<int64_t> divisors(args, y);
      const bool zero = std::count(divisors.data(), divisors.data() + y.type.size(), 0) > 0;
      return zero ? Invalid("integer division by zero") : divide(args);
    });
  });
}

// Dividing the lowest number by -1 would trap.
template <typename T>
T Quotient(T x, T y) {
  if constexpr (std::same_as<T, int64_t>) {
    if (y == -1) return -x;
  }
  return x / y;
}

template <typename T>
T Remainder(T x, T y) {
  if constexpr (std::integral<T>) {
    return x - Quotient(x, y) * y;
  } else {
    return std::fmod(x, y);
  }
}

template <typename T>
T Power(T x, T y) {
  if constexpr (std::integral<T>) {
    if (std::cmp_less(y, 0) && x * x != 1) return 0;
    T power = 1;
    for (auto bits = static_cast<uint64_t>(y); bits != 0; bits >>= 1, x *= x)
      power *= bits & 1 ? x : 1;
    return power;
  } else {
    return y == T(0) ? T(1) : std::pow(x, y);
  }
}

absl::StatusOr<Kernel> PrepareCompare(KernelSetup& setup, Result out) {
  const std::string_view relation = setup.String("relation");
  const auto by = [&](auto test) { return PrepareScalar(setup, out, test); };
  if (relation == "==") return by([](auto x, auto y) { return int64_t{x == y}; });
  if (relation == "!=") return by([](auto x, auto y) { return int64_t{x != y}; });
  if (relation == "<") return by([](Ordered auto x, auto y) { return int64_t{x < y}; });
  return by([](Ordered auto x, auto y) { return int64_t{x <= y}; });
}

absl::StatusOr<Kernel> PrepareSelect(KernelSetup& setup, Result out) {
  const Operand test = setup.In("Test");
  const Operand x = setup.In("X");
  const Operand y = setup.In("Y");
  return InWidest(x.type.dtype(), [&]<typename T>(T) {
    return Kernel([=](KernelArgs& args) {
      const auto* tests = args.In<uint8_t>(test);
      const Loaded<T> a(args, x);
      const Loaded<T> b(args, y);
      return Store<T>(args, out, [&](T* result) {
        for (int64_t i = 0; i < out.type.size(); ++i) result[i] = tests[i] ? a[i] : b[i];
      });
    });
  });
}

absl::StatusOr<Kernel> PrepareConvert(KernelSetup& setup, Result out) {
  const Operand x = setup.In("X");
  const DType from = x.type.dtype();
  const DType to = out.type.dtype();
  if (!ConvertElements(from, nullptr, to, nullptr, 0))
    return Unsupported("a cast from ", from, " to ", to, " is not supported");
  return Kernel([=](KernelArgs& args) {
    ConvertElements(from, args.In(x), to, args.Out(out), out.type.size());
    return absl::OkStatus();
  });
}

absl::StatusOr<Kernel> PrepareNot(KernelSetup& setup, Result out) {
  const int64_t bits = out.type.dtype() == DType::kBool ? 1 : -1;
  return PrepareScalar(setup, out, [=]<std::integral T>(T x) -> T { return x ^ bits; });
}

absl::StatusOr<Kernel> PrepareNextAfter(KernelSetup& setup, Result out) {
  const DType dtype = out.type.dtype();
  if (SizeOf(dtype) < sizeof(float))
    return Unsupported("elements of type ", dtype, " are not supported");
  return PrepareScalar(setup, out, [=](Real auto x, auto y) {
    return dtype == DType::kF32 ? std::nextafterf(x, y) : std::nextafter(x, y);
  });
}

}  // namespace

OARLOCK_KERNELS {
  Register("neg", [](auto x) { return -x; });
  Register("abs", []<typename T>(T x) {
    if constexpr (std::integral<T>) {
      return std::cmp_less(x, 0) ? -x : x;
    } else {
      return std::abs(x);
    }
  });
  Register("real", [](Inexact auto x) { return std::real(x); });
  Register("imag", [](Inexact auto x) { return std::imag(x); });
  Register("floor", [](Real auto x) { return std::floor(x); });
  Register("ceil", [](Real auto x) { return std::ceil(x); });
  Register("trunc", [](Real auto x) { return std::trunc(x); });
  Register("round", [](Real auto x) { return std::nearbyint(x); });
  Register("exp", [](Inexact auto x) { return std::exp(x); });
  Register("expm1", [](Real auto x) { return std::expm1(x); });
  Register("log", [](Inexact auto x) { return std::log(x); });
  Register("log1p", [](Real auto x) { return std::log1p(x); });
  Register("sqrt", [](Inexact auto x) { return std::sqrt(x); });
  Register("sin", [](Inexact auto x) { return std::sin(x); });
  Register("cos", [](Inexact auto x) { return std::cos(x); });
  Register("tan", [](Inexact auto x) { return std::tan(x); });
  Register("asin", [](Inexact auto x) { return std::asin(x); });
  Register("acos", [](Inexact auto x) { return std::acos(x); });
  Register("atan", [](Inexact auto x) { return std::atan(x); });
  Register("sinh", [](Inexact auto x) { return std::sinh(x); });
  Register("cosh", [](Inexact auto x) { return std::cosh(x); });
  Register("tanh", [](Inexact auto x) { return std::tanh(x); });
  Register("asinh", [](Inexact auto x) { return std::asinh(x); });
  Register("acosh", [](Inexact auto x) { return std::acosh(x); });
  Register("atanh", [](Inexact auto x) { return std::atanh(x); });
  Register("erf", [](Real auto x) { return std::erf(x); });
  Register("erfinv", [](Real auto x) { return ErfInv(x); });
  Register("lgamma", [](Real auto x) { return std::lgamma(x); });
  Register("i0e", [](Real auto x) { return ScaledBessel0(x); });
  Register("i1e", [](Real auto x) { return ScaledBessel1(x); });

  Register("add", [](auto x, auto y) { return x + y; });
  Register("sub", [](auto x, auto y) { return x - y; });
  Register("mul", [](auto x, auto y) { return x * y; });
  RegisterDivision("div", [](auto x, auto y) { return Quotient(x, y); });
  RegisterDivision("rem", [](Ordered auto x, auto y) { return Remainder(x, y); });
  Register("pow", [](auto x, auto y) { return Power(x, y); });
  Register("max", [](Ordered auto x, auto y) { return Combined(Combine::kMax, x, y); });
  Register("min", [](Ordered auto x, auto y) { return Combined(Combine::kMin, x, y); });
  Register("atan2", [](Real auto x, auto y) { return std::atan2(x, y); });
  Register("polygamma", [](Real auto x, auto y) { return Polygamma(x, y); });
  Register("and", [](std::integral auto x, auto y) { return x & y; });
  Register("or", [](std::integral auto x, auto y) { return x | y; });
  Register("xor", [](std::integral auto x, auto y) { return x ^ y; });
  Register("complex", [](Real auto x, auto y) { return Complex(x, y); });

  RegisterPrimitive("not", PrepareNot);
  RegisterPrimitive("nextafter", PrepareNextAfter);
  RegisterPrimitive("compare", PrepareCompare);
  RegisterPrimitive("select", PrepareSelect);
  RegisterPrimitive("convert", PrepareConvert);
}

}  // namespace oarlock::reference
