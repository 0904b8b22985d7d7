// Activations of floating-point numbers. A gradient takes the result's gradient, then the operand
// `x` or the result `y`, then the attributes.

Define("relu", [](V x) { return Max(0, x); });
Define("relu_grad", [](V dy, V y) { return dy * OneIf(y > 0); });
Define("relu6", [](V x) { return Min(Max(x, 0), 6); });
Define("relu6_grad", [](V dy, V y) { return dy * OneIf(y > 0 && y < 6); });
Define("leaky_relu", [](V x, V alpha) { return Select(x > 0, x, x * alpha); });
Define("leaky_relu_grad",
       [](V dy, V x, V alpha) { return dy * Select(x < 0, alpha, OneIf(x >= 0)); });
Define("thresholded_relu", [](V x, V threshold) { return Select(x <= threshold, 0, x); });

Define("hard_sigmoid", [](V x, V slope, V offset) { return Min(Max(x * slope + offset, 0), 1); });
Define("hard_sigmoid_grad",
       [](V dy, V y, V slope, V) { return dy * OneIf(y > 0 && y < 1) * slope; });
Define("hard_swish", [](V x) { return x * (Min(Max(x + 3, 0), 6) * (1.0 / 6)); });
Define("hard_swish_grad",
       [](V dy, V x) { return dy * Select(x <= -3, 0, Select(x >= 3, 1, x * (1.0 / 3) + 0.5)); });

Define("sigmoid", [](V x) { return 1 / (1 + Exp(-x)); });
Define("sigmoid_grad", [](V dy, V y) { return dy * y * (1 - y); });
Define("silu", [](V x) { return x / (1 + Exp(-x)); });
Define("silu_grad", [](V dy, V x) {
  const V sigmoid = 1 / (1 + Exp(-x));
  return dy * sigmoid * (1 + x * (1 - sigmoid));
});

Define("elu", [](V x, V alpha) { return Select(x < 0, alpha * Expm1(x), x); });
Define("elu_grad", [](V dy, V x, V y, V alpha) { return dy * Select(x > 0, 1, y + alpha); });

Define("softplus", [](V x, V beta, V threshold) {
  return Select(x * beta > threshold, x, Log1p(Exp(x * beta)) / beta);
});
Define("softplus_grad", [](V dy, V x, V beta, V threshold) {
  return Select(x * beta > threshold, dy, dy / (1 + Exp(-x * beta)));
});
Define("mish", [](V x, V threshold) { return x * Tanh(Select(x > threshold, x, Log1p(Exp(x)))); });
Define("mish_grad", [](V dy, V x, V threshold) {
  const V softplus = Select(x > threshold, x, Log1p(Exp(x)));
  const V tanh = Tanh(softplus);
  return dy * (tanh + x * (1 - tanh * tanh) * Select(x > threshold, 1, -Expm1(-softplus)));
});

Define("gelu", [](V x) { return 0.5 * x * (1 + Erf(x * (1 / std::numbers::sqrt2))); });
Define("gelu_grad", [](V dy, V x) {
  const V density = Exp(-0.5 * x * x) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  return dy * (0.5 * (1 + Erf(x * (1 / std::numbers::sqrt2))) + x * density);
});
// (1 + tanh(u)) / 2 is the sigmoid of 2u, which is cheaper and does not cancel.
Define("gelu_tanh", [](V x) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / (1 + Exp(-x * (kSlope + 0.044715 * kSlope * x * x)));
});
Define("gelu_tanh_grad", [](V dy, V x) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kSlope;
  const V sigmoid = 1 / (1 + Exp(-x * (kSlope + kCubic * x * x)));
  return dy * sigmoid * (1 + x * (1 - sigmoid) * (kSlope + 3 * kCubic * x * x));
});
