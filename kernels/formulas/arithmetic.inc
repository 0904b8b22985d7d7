// Formulas for every kind of number.
//
// Each formula is written once, for a type V that may be a scalar or a SIMD vector. A back end
// includes these files in the body of a function, once for each V, where it has declared:
//   Define(name, lambda)        makes a loop of the lambda and keeps it under the name
//   + - * / and comparisons     on V and literals; && || ! on the results of comparisons
//   Select(test, a, b), OneIf(test), Abs(x), IsNan(x)
//   Max(a, b), Min(a, b)        which give `a` if either is NaN
// and, for all files but this one and integer.inc, Exp, Log and the other functions of <cmath>.
// For the GPU, the text of a lambda goes into the generated source, so it names nothing else.
//
// An op's attributes are arguments like its tensors. Where NaN or infinity tells two ways of
// writing a formula apart, as with `dy * OneIf(test)` and a Select, the way here is Paddle's.

Define("copy", [](V x) { return x; });
Define("add", [](V x, V y) { return x + y; });
Define("sub", [](V x, V y) { return x - y; });
Define("mul", [](V x, V y) { return x * y; });
Define("max", [](V x, V y) { return Select(IsNan(x), x, Max(y, x)); });
Define("min", [](V x, V y) { return Select(IsNan(x), x, Min(y, x)); });
Define("where", [](V test, V x, V y) { return Select(test != 0, x, y); });

Define("negate", [](V x) { return -x; });
Define("abs", [](V x) { return Abs(x); });
Define("abs_grad", [](V dy, V x) { return dy * Select(IsNan(x), x, OneIf(x > 0) - OneIf(x < 0)); });
Define("sign", [](V x) { return Select(IsNan(x), x, OneIf(x > 0) - OneIf(x < 0)); });
Define("square", [](V x) { return x * x; });
Define("square_grad", [](V dy, V x) { return dy * 2 * x; });
Define("scale", [](V x, V scale, V bias) { return x * scale + bias; });
Define("scale_after_bias", [](V x, V scale, V bias) { return (x + bias) * scale; });
Define("clip", [](V x, V low, V high) { return Min(Max(x, low), high); });
Define("clip_grad", [](V dy, V x, V low, V high) { return Select(x > low && x < high, dy, 0); });

Define("less_than", [](V x, V y) { return OneIf(x < y); });
Define("less_equal", [](V x, V y) { return OneIf(x <= y); });
Define("greater_than", [](V x, V y) { return OneIf(x > y); });
Define("greater_equal", [](V x, V y) { return OneIf(x >= y); });
Define("equal", [](V x, V y) { return OneIf(x == y); });
Define("not_equal", [](V x, V y) { return OneIf(x != y); });
Define("logical_and", [](V x, V y) { return OneIf(x != 0 && y != 0); });
Define("logical_or", [](V x, V y) { return OneIf(x != 0 || y != 0); });
Define("logical_xor", [](V x, V y) { return Abs(OneIf(x != 0) - OneIf(y != 0)); });
Define("logical_not", [](V x) { return OneIf(x == 0); });
Define("isnan_v2", [](V x) { return OneIf(IsNan(x)); });
Define("isinf_v2", [](V x) { return OneIf(!IsNan(x) && x * 0 != 0); });
Define("isfinite_v2", [](V x) { return OneIf(x * 0 == 0); });
