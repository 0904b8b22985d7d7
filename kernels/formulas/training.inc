// The inner steps of losses and optimizers, which large tensors go through.

// 0 below `least`, which keeps out denormal numbers: they are slow to make and to use.
Define("softmax_term", [](V x, V least) { return Select(x < least, 0, Exp(Max(x, least))); });

Define("weighted_sum",
       [](V x, V x_weight, V y, V y_weight) { return x * x_weight + y * y_weight; });
Define("mean_square", [](V mean, V decay, V x, V weight) { return mean * decay + x * x * weight; });
Define("descend", [](V param, V rate, V direction) { return param - rate * direction; });
Define("over_root", [](V x, V square, V epsilon) { return x / (Sqrt(square) + epsilon); });
