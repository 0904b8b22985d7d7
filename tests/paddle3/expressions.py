"""Calls of Paddle 3's API that between them reach the rules of lower-pir.

x, y: f32[?,4,6,6]; p: the same, in (0, 1); m, n: f32[4,4]; v: f32[4]; w: f32[4,4,3,3];
i: i64[2] below 4; j: i64[4,1] below 4; k: i64[] that holds 2; b: bool[4,4]; d: f64[4].
"""

UNARY = "abs asinh atan cos cosh erf exp expm1 sin sinh square stanh tanh assign"
IN_UNIT_RANGE = "acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt tan"
ACTIVATIONS = (
    "celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid log_softmax "
    "mish relu relu6 selu sigmoid silu softmax softplus softshrink softsign swish tanhshrink "
    "thresholded_relu"
)
BINARY = "add subtract multiply divide maximum minimum pow"

# Their gradients are converted too.
DIFFERENTIABLE = [
    *(f"P.{name}(x)" for name in UNARY.split()),
    *(f"P.{name}(p)" for name in IN_UNIT_RANGE.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"P.{name}(p, y[:1, :, :1] ** 2 + 1)" for name in BINARY.split()),
    *(f"P.{name}(x, axis=[1, 3], keepdim=True)" for name in "sum mean max min logsumexp".split()),
    *(f"F.interpolate(x, [9, 4], mode='{mode}')" for mode in ("nearest", "bilinear")),
    *"""P.acosh(p + 1)
    x.sum() + x.mean() + p.prod(axis=-1).max()
    P.scale(x, 0.1, 2.0, False)
    P.clip(x, -0.5, 0.25)
    P.cast(x, 'float64')
    P.where(b, m, n)
    P.lerp(x, y, p)
    P.atan2(x, y)
    F.prelu(x, v)
    P.add_n([x, y, p])
    P.cumsum(x, 2)
    P.linalg.norm(m, 2, axis=1)
    P.matmul(m, n, transpose_y=True)
    P.bmm(x[0], y[1])
    F.conv2d(x, w, v, stride=2, padding=1)
    F.conv2d(x, w[:, :1], groups=4, padding='SAME')
    F.conv2d_transpose(x, w, stride=2, output_size=[14, 14])
    F.max_pool2d(x, 3, 2, 1, ceil_mode=True)
    F.adaptive_avg_pool2d(x, [2, 3])
    F.layer_norm(m, 4, v, v * 2)
    F.group_norm(x, 2, weight=v, bias=v * 2)
    F.instance_norm(x, weight=v, bias=v * 2)
    F.embedding(i, m, padding_idx=1)
    F.cross_entropy(m, j)
    F.binary_cross_entropy(p, P.round(p).detach())
    F.binary_cross_entropy_with_logits(x, p.detach())
    F.smooth_l1_loss(x, y)
    F.nll_loss(m, j[:, 0])
    F.kl_div(x, p.detach())
    F.unfold(x, 3)
    P.masked_select(m, b)
    P.fmax(m, n) + P.fmin(m, n) + P.amax(m, 0) + P.amin(n, 1) + P.floor(m) + P.ceil(n)
    F.max_pool2d(x, 2, return_mask=True)[0]
    F.conv2d_transpose(x, w[:, :1], groups=4)
    x.reshape([0, -1, 3])
    x.reshape([P.shape(x)[0], k, -1])
    x.flatten(1, 2).unsqueeze([0, 2]).squeeze(0)
    x.transpose([0, 2, 3, 1])
    P.concat([x, y], 1)
    P.split(x, [1, -1], 1)[1]
    P.split(x, 2, 3)[0]
    P.stack([m, n], 1)
    P.unstack(m, 1)[2]
    P.tril(m, 1) + P.triu(n)
    P.expand(v, [3, 2, 4])
    P.expand(v, [k, 4])
    P.tile(m, [2, 1])
    P.roll(x, 2, 3)
    F.pad(x, [1, 0, 2, 1], 'reflect')
    F.pad(m, [1, 0, 2, 1], value=0.5)
    F.pixel_shuffle(x, 2)
    x[:, 1, k:]
    x[:, ::2, 4:1:-1]
    P.gather(m, i, 1)
    P.gather_nd(m, j)
    P.index_select(m, i, 1)
    P.index_sample(m, j)
    P.take_along_axis(m, j, 1)
    P.scatter(m, i, n[:2])
    P.scatter_nd_add(m, j, n)
    P.static.setitem(m * 2, (slice(1, 3), 0), v[:2])""".split("\n    "),
]

FORWARD_ONLY = [
    *(f"P.{name}(x)" for name in "ceil floor round sign trunc isnan isinf isfinite numel".split()),
    *(f"P.{name}(m, n)" for name in "equal not_equal less_than greater_equal fmax fmin".split()),
    *(f"P.{name}(b, m > 0)" for name in "logical_and logical_or logical_xor bitwise_and".split()),
    *"""P.remainder(j, k) + P.floor_divide(j, k)
    P.logical_not(b)
    P.all(b, 1), P.any(b), P.sum(b), P.amax(m, 0), P.amin(m)
    P.sum(m, 0, 'float64')
    P.argmax(x, 1), P.argmin(x), P.argsort(m)
    P.topk(x, k), P.topk(m, 2, axis=0, largest=False)
    P.linalg.inv(m + 4 * P.eye(4)), P.searchsorted(P.sort(v), m), P.unique(j // 2)
    P.vision.ops.roi_align(x, p[0, 0, :3, :4].cumsum(1), P.assign(np.int32([2, 1])), 2)
    P.vision.ops.prior_box(x, y, [2.0], [4.0], [1.0, 2.0]), F.sequence_mask(i, 4)
    P.isclose(m, m + 1e-6), P.allclose(m, n), P.equal_all(m, m)
    P.cumprod(m, 1)
    P.scale(d, 0.1) + P.full_like(d, 0.1) + P.full([4], 0.1, 'float64') + P.clip(d, 0.1, 0.2)
    P.full([2], 2**40 + 1, 'int64'), P.full([1], float('-inf')), P.full([3], True, 'bool')
    P.full([k, 3], 1.5), P.full([2], k, 'int64'), P.zeros_like(x)
    P.assign(np.float32([[1, 2.5]])), P.assign(np.int64([7, -1])), P.to_tensor([True, False])
    P.arange(k, 9, 3), P.arange(0, 1, 0.25, 'float32'), P.linspace(0, 1, 5), P.eye(3, 2)
    F.one_hot(i, 4), F.one_hot(i, k * 2)
    P.flip(x, [1, 3]), P.diag(v), P.unbind(m)[1], P.meshgrid(v, v[:2])
    P.expand_as(v, m)
    F.channel_shuffle(x, 2), F.pixel_unshuffle(x, 2)
    F.interpolate(x, scale_factor=2, mode='bicubic')
    F.interpolate(x, [k * 2, 5], mode='bilinear', align_corners=True)
    F.grid_sample(x, y[:, :, :, :2])
    F.affine_grid(x[:, :2, 0, :3], [2, 1, 3, 3])
    F.batch_norm(x, v * 2, v * v, v, v * 3)
    F.local_response_norm(x, 3)
    F.dropout(x, 0.25, training=False, mode='downscale_in_infer')
    F.label_smooth(m), F.log_loss(p[0, 0, :, :1], p[1, 0, :, :1])
    F.conv3d(x.unsqueeze(2), w.unsqueeze(2))
    P.nonzero(b)
    P.put_along_axis(m, j, 9.0, 1)
    P.static.setitem(m * 2, (slice(None), 1), 0.5)
    P.static.setitem(m * 2, (k, slice(k, None)), 3)
    P.increment(k * 1, 2)
    in_place(m)
    P.static.nn.cond(k > 1, lambda: (m + n, v), lambda: (m, v * 2))
    P.static.nn.cond(k > 2, lambda: m + n, lambda: P.static.nn.cond(k > 1, lambda: -m, lambda: n))
    swap_in_loop(m, n, k)
    collect_in_loop(v, k)""".split("\n    "),
]

OPTIMIZERS = "SGD Momentum Adam AdamW Adagrad Adadelta Adamax RMSProp Lamb".split()

ARCHITECTURES = (
    "alexnet densenet121 googlenet inception_v3 mobilenet_v1 mobilenet_v2 mobilenet_v3_small "
    "resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 vgg11"
).split()
