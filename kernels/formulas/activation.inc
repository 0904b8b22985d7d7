// Activations of floating-point numbers. A gradient takes the result's gradient, then the operand
// `x` or the result `y`, then the attributes.

Define("relu", [](V x) { return Max(0, x); });
Define("relu_grad", [](V dy, V y) { return dy * OneIf(y > 0); });
Define("relu6", [](V x) { return Min(Max(x, 0), 6); });
Define("relu6_grad", [](V dy, V y) { return dy * OneIf(y > 0 && y < 6); });
Define("brelu", [](V x, V low, V high) { return Min(Max(x, low), high); });
Define("brelu_grad", [](V dy, V x, V low, V high) { return dy * OneIf(x > low && x < high); });
Define("leaky_relu", [](V x, V alpha) { return Select(x > 0, x, x * alpha); });
Define("leaky_relu_grad",
       [](V dy, V x, V alpha) { return dy * Select(x < 0, alpha, OneIf(x >= 0)); });
Define("thresholded_relu", [](V x, V threshold) { return Select(x <= threshold, 0, x); });
Define("thresholded_relu_grad", [](V dy, V x, V threshold) { return dy * OneIf(x > threshold); });

Define("hard_sigmoid", [](V x, V slope, V offset) { return Min(Max(x * slope + offset, 0), 1); });
Define("hard_sigmoid_grad",
       [](V dy, V y, V slope, V) { return dy * OneIf(y > 0 && y < 1) * slope; });
Define("hard_swish", [](V x) { return x * (Min(Max(x + 3, 0), 6) * (1.0 / 6)); });
Define("hard_swish_grad", [](V dy, V x) {
  const V below = OneIf(x + 3 < 6);
  return dy * (OneIf(x + 3 > 0) * (2 * x + 3) * (1.0 / 6) * below + (1 - below));
});
Define("hard_shrink", [](V x, V threshold) { return x * OneIf(x < -threshold || x > threshold); });
Define("hard_shrink_grad",
       [](V dy, V x, V threshold) { return dy * OneIf(x < -threshold || x > threshold); });
Define("softshrink", [](V x, V lambda) { return x - Min(Max(x, -lambda), lambda); });
Define("softshrink_grad",
       [](V dy, V x, V lambda) { return dy * OneIf(x > lambda || x < -lambda); });
Define("softsign", [](V x) { return x / (1 + Abs(x)); });
Define("softsign_grad", [](V dy, V x) { return dy / Square(1 + Abs(x)); });

Define("sigmoid", [](V x) { return 1 / (1 + Exp(-x)); });
Define("sigmoid_grad", [](V dy, V y) { return dy * y * (1 - y); });
Define("silu", [](V x) { return x / (1 + Exp(-x)); });
Define("silu_grad", [](V dy, V x) {
  const V sigmoid = 1 / (1 + Exp(-x));
  return dy * sigmoid * (1 + x * (1 - sigmoid));
});
Define("logsigmoid", [](V x) { return Min(x, 0) - Log1p(Exp(-Abs(x))); });
Define("logsigmoid_grad", [](V dy, V x) { return dy / (1 + Exp(x)); });
Define("logit", [](V x, V eps) {
  const V p = Max(Min(x, 1 - eps), eps);
  return Log(Select(eps == 0, x / (1 - x), p / (1 - p)));
});
Define("logit_grad",
       [](V dy, V x, V eps) { return Select(x < eps || x > 1 - eps, 0, dy / (x * (1 - x))); });
Define("stanh", [](V x, V a, V b) { return b * Tanh(a * x); });
Define("stanh_grad", [](V dy, V x, V a, V b) { return dy * a * b * (1 - Square(Tanh(a * x))); });
Define("tanh_shrink", [](V x) { return x - Tanh(x); });
Define("tanh_shrink_grad", [](V dy, V x) { return dy * Square(Tanh(x)); });

Define("elu", [](V x, V alpha) { return Select(x < 0, alpha * Expm1(x), x); });
Define("elu_grad", [](V dy, V x, V y, V alpha) { return dy * Select(x > 0, 1, y + alpha); });
Define("celu", [](V x, V alpha) { return Select(x < 0, alpha * Expm1(x / alpha), x); });
Define("celu_grad", [](V dy, V x, V alpha) { return dy * Select(x > 0, 1, Exp(x / alpha)); });
Define("selu", [](V x, V scale, V alpha) { return scale * Select(x <= 0, alpha * Expm1(x), x); });
Define("selu_grad",
       [](V dy, V y, V scale, V alpha) { return dy * Select(y <= 0, y + scale * alpha, scale); });

Define("softplus", [](V x, V beta, V threshold) {
  return Select(x * beta > threshold, x, Log1p(Exp(x * beta)) / beta);
});
Define("softplus_grad", [](V dy, V x, V beta, V threshold) {
  return Select(x * beta > threshold, dy, dy / (1 + Exp(-x * beta)));
});
Define("soft_relu",
       [](V x, V threshold) { return Log1p(Exp(Min(Max(x, -threshold), threshold))); });
Define("soft_relu_grad", [](V dy, V y, V threshold) {
  return dy * -Expm1(-y) * OneIf(y > Log1p(Exp(-threshold)) && y < Log1p(Exp(threshold)));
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
static constexpr double kGeluSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
static constexpr double kGeluCubic = 0.044715 * kGeluSlope;
Define("gelu_tanh", [](V x) { return x / (1 + Exp(-x * (kGeluSlope + kGeluCubic * x * x))); });
Define("gelu_tanh_grad", [](V dy, V x) {
  const V sigmoid = 1 / (1 + Exp(-x * (kGeluSlope + kGeluCubic * x * x)));
  return dy * sigmoid * (1 + x * (1 - sigmoid) * (kGeluSlope + 3 * kGeluCubic * x * x));
});
