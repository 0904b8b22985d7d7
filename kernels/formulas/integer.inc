// Formulas for 64-bit integers, in which narrower ones and booleans are computed too.
// Kernels refuse a divisor of 0 beforehand; dividing the lowest number by -1 would trap as well.

Define("div", [](V x, V y) { return y == 0 || y == -1 ? x * y : x / y; });
Define("floordiv", [](V x, V y) {
  if (y == 0 || y == -1) return x * y;
  return x / y - OneIf(x % y != 0 && (x < 0) != (y < 0));
});
Define("mod", [](V x, V y) {
  const V rest = y == 0 || y == -1 ? 0 : x % y;
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
});
Define("rem", [](V x, V y) { return y == 0 || y == -1 ? 0 : x % y; });
Define("pow", [](V x, V y) {
  if (y < 0 && Abs(x) != 1) return V{0};
  V power = 1;
  for (auto bits = static_cast<uint64_t>(y); bits != 0; bits >>= 1, x *= x) {
    if (bits & 1) power *= x;
  }
  return power;
});
Define("trunc", [](V x) { return x; });
Define("bitwise_and", [](V x, V y) { return x & y; });
Define("bitwise_or", [](V x, V y) { return x | y; });
Define("bitwise_xor", [](V x, V y) { return x ^ y; });
Define("bitwise_not", [](V x) { return ~x; });
