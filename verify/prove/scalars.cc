#include "verify/prove/scalars.h"

#include <algorithm>
#include <cmath>

namespace oarlock::prove {
namespace {

// Arithmetic on sizes never overflows these.
bool HoldsSizes(DType dtype) {
  return dtype == DType::kI64 || dtype == DType::kI32 || dtype == DType::kBool;
}

std::optional<Index> OnIndices(const std::string& name, const Index& a, const Index& b) {
  if (name == "==") return a == b;
  if (name == "!=") return a != b;
  if (a.is_bool()) {
    if (name == "not") return !a;
    if (name == "and" || name == "mul" || name == "min") return a && b;
    if (name == "or" || name == "add" || name == "max") return a || b;
    return std::nullopt;
  }
  if (name == "<") return a < b;
  if (name == "<=") return a <= b;
  if (name == "neg") return -a;
  if (name == "abs") return z3::abs(a);
  if (name == "add") return a + b;
  if (name == "sub") return a - b;
  if (name == "mul") return a * b;
  if (name == "max") return z3::max(a, b);
  if (name == "min") return z3::min(a, b);
  if (name != "div" && name != "rem") return std::nullopt;
  const Index quotient = z3::ite(a >= 0, a / b, -(-a / b));
  return name == "div" ? quotient : a - quotient * b;
}

// 1 outside the domain of the function.
Polynomial Outside(Algebra& algebra, const std::string& name, const Polynomial& x,
                   const Polynomial& y) {
  const auto below = [&](const Polynomial& z) { return algebra.IsNegative(z); };
  const auto at_most = [&](const Polynomial& z) { return 1 - below(-1 * z); };
  if (name == "div" || name == "rem") return algebra.IsZero(y);
  if (name == "sqrt") return below(x);
  if (name == "log") return at_most(x);
  if (name == "log1p") return at_most(x + 1);
  if (name == "acosh") return below(x - 1);
  if (name == "asin" || name == "acos") return below(x + 1) + below(1 - x);
  if (name == "atanh") return at_most(x + 1) + at_most(1 - x);
  if (name != "pow") return 0;
  const Polynomial fractional = 1 - algebra.IsZero(y - algebra.Call("floor", {y}));
  return algebra.Times(below(x), fractional) + algebra.Times(algebra.IsZero(x), below(y));
}

Polynomial OnNumbers(Algebra& algebra, const std::string& name, DType dtype,
                     const std::vector<Polynomial>& operands) {
  const Polynomial& x = operands.front();
  const Polynomial& y = operands.back();
  if (name == "<") return algebra.IsNegative(x - y);
  if (name == "<=") return 1 - algebra.IsNegative(y - x);
  if (name == "==") return algebra.IsZero(x - y);
  if (name == "!=") return 1 - algebra.IsZero(x - y);
  if (dtype == DType::kBool) {
    const Polynomial both = algebra.Times(x, y);
    if (name == "not") return 1 - x;
    if (name == "and" || name == "mul" || name == "min") return both;
    if (name == "or" || name == "add" || name == "max") return x + y - both;
    if (name == "xor") return x + y - 2 * both;
    GiveUp("there is no meaning for ", name, " of bools");
  }
  if (name == "neg") return -1 * x;
  if (name == "not") return -1 * x - 1;
  if (name == "add") return x + y;
  if (name == "sub") return x - y;
  if (name == "mul") return algebra.Times(x, y);
  if (name == "max") return algebra.Max(x, y);
  if (name == "min") return -1 * algebra.Max(-1 * x, -1 * y);
  if (name == "pow" && !IsFloat(dtype) && y.number().value_or(-1) < 0)
    return algebra.Call("power of integers", operands);
  if (name != "div" && name != "rem") return algebra.Call(name, operands);
  const Polynomial quotient = algebra.Times(x, algebra.Power(y, -1));
  if (name == "div" && IsFloat(dtype)) return quotient;
  const Polynomial whole = algebra.Call("trunc", {quotient});
  return name == "div" ? whole : x - algebra.Times(whole, y);
}

}  // namespace

Polynomial RingValueOf(Algebra& algebra, const Scalar& x) {
  if (!x.index) return x.value;
  return x.index->is_bool() ? algebra.Guard(*x.index) : algebra.Number(*x.index);
}

Polynomial ValueOf(Algebra& algebra, const Scalar& x, DType dtype) {
  return x.index || !IsInteger(dtype) ? RingValueOf(algebra, x) : algebra.Stored(x.value, dtype);
}

Index IndexOf(Algebra& algebra, const Scalar& x, DType dtype) {
  return x.index ? *x.index : algebra.ToIndex(ValueOf(algebra, x, dtype));
}

Scalar NumberAs(Algebra& algebra, double number, DType dtype) {
  if (dtype == DType::kBool) return {algebra.sizes.z3.bool_val(number != 0)};
  if (HoldsSizes(dtype) && std::abs(number) < 0x1p53)
    return {algebra.sizes(static_cast<int64_t>(number))};
  if (std::isnan(number)) return {.faults = 1};
  if (!IsFloat(dtype) && std::abs(number) >= 0x1p53) GiveUp("an integer has more than 53 bits");
  if (std::isinf(number)) return {.value = (number > 0 ? 1 : -1) * algebra.Call("infinity", {})};
  return {.value = number};
}

Scalar Choose(Algebra& algebra, const Polynomial& test, const Polynomial& untested, const Scalar& x,
              const Scalar& y) {
  const auto either = [&](const Polynomial& a, const Polynomial& b) {
    return a.terms == b.terms ? a : algebra.Times(test, a) + algebra.Times(untested, b);
  };
  return {.value = either(RingValueOf(algebra, x), RingValueOf(algebra, y)),
          .faults = either(x.faults, y.faults)};
}

Scalar Choose(Algebra& algebra, const Index& test, const std::function<Scalar()>& x,
              const std::function<Scalar()>& y) {
  if (algebra.sizes.Holds(test)) return x();
  if (algebra.sizes.Holds(!test)) return y();
  const Scalar a = x();
  const Scalar b = y();
  if (a.index && b.index && a.faults.terms.empty() && b.faults.terms.empty())
    return {Tidy(z3::ite(test, *a.index, *b.index))};
  return Choose(algebra, algebra.Guard(test), algebra.Guard(!test), a, b);
}

Scalar Converted(Algebra& algebra, const Scalar& x, DType from, DType to) {
  if (from == to) return x;
  Scalar out{.faults = x.faults};
  if (x.index && HoldsSizes(to)) {
    const Index number =
        x.index->is_bool() ? z3::ite(*x.index, algebra.sizes(1), algebra.sizes(0)) : *x.index;
    const auto known = NumberIn(number);
    if (to != DType::kI32 || !known || std::in_range<int32_t>(*known)) {
      out.index = Tidy(to == DType::kBool ? number != 0 : number);
      return out;
    }
  }
  const Polynomial value = ValueOf(algebra, x, from);
  if (to == DType::kBool) {
    out.value = 1 - algebra.IsZero(value);
  } else if (IsFloat(from) && !IsFloat(to)) {
    out.value = algebra.Stored(algebra.Call("cut to " + NameOf(to), {value}), to);
  } else {
    const bool keeps = !IsFloat(to) || from == DType::kBool || (x.index && SizeOf(to) >= 4) ||
                       SizeOf(to) >= 2 * SizeOf(from);
    out.value = keeps ? value : algebra.Stored(value, to);
  }
  return out;
}

Scalar Applied(Algebra& algebra, const std::string& name, DType dtype,
               const std::vector<Scalar>& operands) {
  Scalar out;
  for (const Scalar& operand : operands) out.faults = out.faults + operand.faults;
  const auto is_size = [](const Scalar& x) {
    return x.index && std::abs(NumberIn(*x.index).value_or(0)) < 1LL << 31;
  };
  const bool selects = name == "max" || name == "min" || name[0] < 'a';
  if (std::ranges::all_of(
          operands, [&](const Scalar& x) { return selects ? x.index.has_value() : is_size(x); }))
    out.index = OnIndices(name, *operands.front().index, *operands.back().index);
  if (out.index) {
    out.index = Tidy(*out.index);
    if (name == "div" || name == "rem")
      out.faults = out.faults + algebra.Guard(*operands[1].index == 0);
    return out;
  }
  // These commute with wrapping.
  const bool ring =
      name == "add" || name == "sub" || name == "mul" || name == "neg" || name == "not";
  std::vector<Polynomial> values;
  for (const Scalar& operand : operands)
    values.push_back(ring ? RingValueOf(algebra, operand) : ValueOf(algebra, operand, dtype));
  out.value = OnNumbers(algebra, name, dtype, values);
  out.faults = out.faults + Outside(algebra, name, values.front(), values.back());
  for (const auto& [monomial, coefficient] : out.value.terms) {
    if (IsInteger(dtype) && std::abs(coefficient) >= 0x1p53)
      GiveUp("an integer has more than 53 bits");
  }
  return out;
}

}  // namespace oarlock::prove
