// Mathematical functions of floating-point numbers. A gradient takes the result's gradient, then
// the operand `x` or the result `y`, then the attributes.

Define("div", [](V x, V y) { return x / y; });
Define("floordiv", [](V x, V y) {
  // As Python: from the exact remainder, so that x / y is never rounded up to the next integer.
  const V rest = Fmod(x, y);
  const V borrow = OneIf(rest != 0 && OneIf(rest < 0) != OneIf(y < 0));
  return Select(y == 0, x / y, Round((x - rest) / y - borrow));
});
Define("mod", [](V x, V y) {
  const V rest = Fmod(x, y);
  return Select(rest != 0 && OneIf(rest < 0) != OneIf(y < 0), rest + y, rest);
});
Define("rem", [](V x, V y) { return Fmod(x, y); });
Define("pow", [](V x, V y) { return Pow(x, y); });
Define("pow_grad", [](V dy, V x, V power) { return Select(power == 0, 0, dy * power * Pow(x, power - 1)); });
Define("atan2", [](V y, V x) { return Atan2(y, x); });

Define("ceil", [](V x) { return Ceil(x); });
Define("floor", [](V x) { return Floor(x); });
Define("trunc", [](V x) { return Trunc(x); });
Define("round", [](V x) {
  const V whole = Trunc(x);
  return Select(Abs(x - whole) >= 0.5, whole + Select(x < 0, -1, 1), whole);
});
Define("round_to_even", [](V x) { return Round(x); });

Define("reciprocal", [](V x) { return 1 / x; });
Define("reciprocal_grad", [](V dy, V y) { return -dy * y * y; });
Define("sqrt", [](V x) { return Sqrt(x); });
Define("sqrt_grad", [](V dy, V y) { return 0.5 * dy / y; });
Define("rsqrt", [](V x) { return 1 / Sqrt(x); });
Define("rsqrt_grad", [](V dy, V y) { return -0.5 * dy * y * y * y; });

Define("exp", [](V x) { return Exp(x); });
Define("exp_grad", [](V dy, V y) { return dy * y; });
Define("expm1", [](V x) { return Expm1(x); });
Define("log", [](V x) { return Log(x); });
Define("log_grad", [](V dy, V x) { return dy / x; });
Define("log2", [](V x) { return Log2(x); });
Define("log10", [](V x) { return Log10(x); });
Define("log1p", [](V x) { return Log1p(x); });
Define("erf", [](V x) { return Erf(x); });
Define("erf_grad", [](V dy, V x) { return dy * (2 * std::numbers::inv_sqrtpi) * Exp(-x * x); });

Define("sin", [](V x) { return Sin(x); });
Define("sin_grad", [](V dy, V x) { return dy * Cos(x); });
Define("cos", [](V x) { return Cos(x); });
Define("cos_grad", [](V dy, V x) { return -dy * Sin(x); });
Define("tan", [](V x) { return Tan(x); });
Define("asin", [](V x) { return Asin(x); });
Define("acos", [](V x) { return Acos(x); });
Define("atan", [](V x) { return Atan(x); });

Define("sinh", [](V x) { return Sinh(x); });
Define("cosh", [](V x) { return Cosh(x); });
Define("tanh", [](V x) { return Tanh(x); });
Define("tanh_grad", [](V dy, V y) { return dy * (1 - y * y); });
Define("asinh", [](V x) { return Asinh(x); });
Define("acosh", [](V x) { return Acosh(x); });
Define("atanh", [](V x) { return Atanh(x); });
