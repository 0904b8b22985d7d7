"""Calls of Paddle 3's API that between them reach the tables of lower-pir.

x, y: f32[?,4,6,6]; p: the same, in (0, 1); m, n: f32[4,4]; v: f32[4]; w: f32[4,4,3,3];
i: i64[2] below 4; j: i64[4,1] below 4; k: i64[] that holds 2; b: bool[4,4]; d: f64[4];
s: f32[?,4], three sequences with LoD. C is the ops themselves, for those that no API reaches.
snippets.py has the functions.
"""


def lines(text: str) -> list[str]:
    """A line that is indented further continues the one before."""
    return text.replace("\n        ", " ").split("\n    ")


UNARY = "abs asinh atan cos cosh erf exp expm1 sin sinh square stanh tanh assign"
IN_UNIT_RANGE = "acos asin atanh log log10 log1p log2 logit reciprocal rsqrt sqrt tan"
ACTIVATIONS = (
    "celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid log_softmax "
    "mish relu relu6 selu sigmoid silu softmax softplus softshrink softsign swish tanhshrink "
    "thresholded_relu"
)
BINARY = "add subtract multiply divide maximum minimum pow"

# Paddle 3.3.1 computes wrong gradients for these. It gets right what they equal.
EQUIVALENTS = {
    "P.gather(x, k, 1)": "x[:, k]",
    "P.gather(x, i - 2, -1)": "P.index_select(x, (i + 4) % 6, 3)",
    "P.put_along_axis(m, j - 2, n[:, :1], 1)": "P.put_along_axis(m, (j + 2) % 4, n[:, :1], 1)",
    "F.interpolate(x[0], [1], mode='linear', data_format='NCW')": "x[0, :, :, 2:4].mean(2, True)",
}

# Their gradients are converted too.
DIFFERENTIABLE = [
    *EQUIVALENTS,
    *(f"P.{name}(x)" for name in UNARY.split()),
    *(f"P.{name}(p)" for name in IN_UNIT_RANGE.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"P.{name}(p, y[:1, :, :1] ** 2 + 1)" for name in BINARY.split()),
    *(f"P.{name}(x, axis=[1, 3], keepdim=True)" for name in "sum mean max min logsumexp".split()),
    *(f"F.interpolate(x, [9, 4], mode='{mode}')" for mode in ("nearest", "bilinear")),
    *lines("""P.acosh(p + 1)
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
    F.fold(m[None], 3, 2)
    P.masked_select(m, b)
    P.fmax(m, n) + P.fmin(m, n) + P.amax(m, 0) + P.amin(n, 1) + P.floor(m) + P.ceil(n)
    F.max_pool2d(x, 2, return_mask=True)[0]
    F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2)
    F.max_unpool3d(*F.max_pool3d(x.unsqueeze(1), 2, return_mask=True), 2)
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
    P.static.setitem(m * 2, (slice(1, 3), 0), v[:2])
    P.static.setitem(x * 2, (k - 1, slice(k, None), None), y[0, :1, 0])
    P.static.setitem(m * 2, i - 2, 1.5)
    P.static.setitem(m * 2, (i, i - 4), v[:2])
    P.static.setitem(m * 2, b, 0.0)
    P.static.setitem(m * 2, b[0], v)
    P.static.setitem(x * 2, (slice(None), i), y[:, :2])
    P.index_put(m, (i, i), v[:2], accumulate=True)
    x[..., ::-1] + x[:, :, -1::-1][::-1]
    x[:, -k, None, :-k]
    m[b] * m[b[:, 1]].sum()
    x[i - 3, :, k] + x[:, :, i, i - 2].sum() + m[j, i].sum() + m[[0, -1]].sum()
    P.gather(x, i - 3)
    P.gather_nd(x, P.stack([i - 3, -i], 1))
    P.index_select(x, i - 3)
    P.take_along_axis(m, j - 2, -1)
    P.put_along_axis(m, j, n[:, :1], 1) + P.put_along_axis(m, j // 2, n[:, :1], 0, 'add')
    P.scatter(m, i - 4, n[:2], overwrite=False) + P.scatter_nd_add(m, j - 2, n)
    P.index_add(m, i - 2, 1, n[:, :2])
    P.repeat_interleave(x, 2, -1) * P.repeat_interleave(m, j[:, 0], 0).sum()
    P.masked_fill(m, b, -1e2) + P.masked_fill(v, b, v[0])
    P.masked_fill(x, y[:1, :1] > 0, 3.0)
    P.add_n(P.broadcast_tensors([x[:, :1], y[0]])) * P.add_n(P.broadcast_tensors([m, v])).sum()
    P.where(x > 0, x, y[0]) + P.where(b, m, 0.0).sum()
    P.add_n(P.meshgrid(v, m[0, :2]))
    P.sort(m, 0) + P.sort(n, descending=True, stable=True)
    P.topk(x, k)[0] + P.topk(m, 2, axis=0, largest=False)[0].sum()
    P.einsum('bchw,bchv->bcwv', x, y)
    P.einsum('ij,jk,k->i', m, n, v) + P.einsum('ij->j', m)
    P.einsum('...hw,vw', x, y[0, 0])
    P.dot(v, m[0]) + P.dot(m, n) + P.mv(m, v)
    P.addmm(v, m, n, 0.5, 2.0)
    P.baddbmm(p[0], x[0], y[0], 0.5, 2.0)
    C.linear_v2(x, y[0, 0], y[0, 0, 0], False) + C.linear_v2(x, y[0, 0], y[0, 0, 0], True)
    P.linalg.inv(m + 4 * P.eye(4))
    P.linalg.norm(x, 'fro', [2, 3]) + C.frobenius_norm(x, [2, 3], False, False)
    C.matmul_with_flatten(m, n, 1, 1)
    C.norm(m, 1, 1e-5, False)[0] * n
    C.l1_norm(m) + C.squared_l2_norm(m) + C.mean_all(m)
    P.remainder(m, v) + P.heaviside(m, v) + (P.round(m) + P.trunc(m) + C.rint(m)) * n
    P.incubate.nn.functional.swiglu(m, n) + P.incubate.nn.functional.swiglu(m).sum()
    P.var(x, 1) + P.std(x)
    P.clip(m, -v[0] ** 2, v[1] ** 2) + P.scale(m, v[:1].detach())
    P.sum(x, k) + P.max(x, [k]) + P.cumsum(x, k).mean(k)
    P.concat([x, y], k) + P.split(x, [k, -1], k)[1].sum() + P.split(x, 2, k)[0].sum()
    P.unsqueeze(m, k).squeeze(k) + P.tile(m, [k, 1])[2:6] + P.roll(m, k, 1)
    P.expand(v, i + 3)[:, :1] + P.expand_as(v, m).sum() + P.tile(v, i).sum()
    P.slice(x, [2, 3], i - 1, i + 2) + P.strided_slice(x, [2, 3], i - 1, i + 2, i * 0 + 1)
    F.pad(x, P.concat([i, i]).astype('int32'), 'replicate')
    F.pad(x, [1, 1, 1, 1], 'circular')
    C.shuffle_channel(x, 2) * y
    F.pixel_unshuffle(F.channel_shuffle(x, 2), 2)
    F.interpolate(x, P.shape(y)[2:] * 2, mode='bicubic')
    F.interpolate(x, scale_factor=p[0, 0, 0, :1].detach() * 0 + 1.5, mode='bilinear')
    F.interpolate(x[0], [9], mode='linear', data_format='NCW')
    F.interpolate(x.unsqueeze(1), [3, 4, 9], mode='trilinear', data_format='NCDHW')
    F.interpolate(x[None], [1, 4, 1], mode='trilinear', data_format='NCDHW')
    F.grid_sample(x, P.round(y[:, :, :, :2] * 3).detach() / 3, 'nearest', align_corners=False)
    P.einsum('bij,bjk->bik', x[0], y[0, :1])
    P.einsum('bi,bi->b', x[:, 0, 0], y[:k - 1, 0, 0])
    F.binary_cross_entropy_with_logits(m, F.sigmoid(n).detach(), pos_weight=(v * v).detach())
    x[-1:-9:-1] * x[:, k:-k - 3:-1].sum()
    F.grid_sample(x, y[:, :, :, :2])
    F.conv3d(x.unsqueeze(2), w.unsqueeze(2) / 4)
    F.conv3d_transpose(p[:, :, None], w[:, :, None] ** 2)
    F.conv1d(x[0].transpose([0, 2, 1])[:, :4], w[:, :, 0], v, padding=1)
    F.avg_pool3d(x.unsqueeze(1), 2) + F.max_pool3d(x.unsqueeze(1), 2, return_mask=True)[0]
    F.adaptive_max_pool2d(x, 2)
    F.lp_pool2d(p, 3, 3, 2, 1)
    F.batch_norm(x, state(4), state(4), v, v * 3, training=True)
    F.batch_norm(x, state(4), state(4), v, v * 3, use_global_stats=True)
    C.affine_channel(x, v, v * 2, 'NCHW')
    F.dropout(x, 0.25, training=False, mode='downscale_in_infer')
    C.dropout(x, None, 0.0, False, 'upscale_in_train', 0, False)
    F.scaled_dot_product_attention(x, y, p, is_causal=True)
    F.cross_entropy(m, j, weight=v.detach() ** 2, ignore_index=1)
    F.cross_entropy(m, F.softmax(n).detach(), soft_label=True)
    F.kl_div(x, -p.detach(), log_target=True)
    F.label_smooth(m) + F.log_loss(p[0, 0, :4, :1], p[1, 0, :4, :1].detach())
    F.ctc_loss(x[0].transpose([1, 0, 2]), P.concat([j, j], 1).astype('int32') + 1,
        j[:, 0] + 3, j[:, 0] % 2 + 1)
    V.roi_align(x, boxes(p, 3, 6), P.assign(np.int32([2, 1])), 2, 0.5, 2, False)
    C.im2sequence(x, None, [2, 3], [1, 2], [0, 1, 0, 1], [1, 1])
    nn.LSTM(6, 3, 2, 'bidirect')(x[0])[0]
    nn.GRU(6, 3)(x[0], m[None, :, :3])[1]
    nn.SimpleRNN(6, 3)(x[0])[0]
    C.fake_quantize_dequantize_abs_max(m, 4, 1)[0] + C.fake_quantize_dequantize_abs_max(m, 8, 0)[0]
    C.fake_channel_wise_quantize_dequantize_abs_max(w, 4, 1, 1)[0]
    C.fake_quantize_dequantize_moving_average_abs_max(m, state(1), state(1), state(1),
        0.9, 8, False, 1)[0]
    P.static.Print(m, message='m') * m
    C.sequence_pool(s, False, 'MAX', 0.0) + C.sequence_pool(s, False, 'SQRT', 0.0)
    C.sequence_expand(m[:3], s, -1)
    C.sequence_softmax(C.sequence_conv(s, None, m[:, :1], 1, False, 0, 1))
    C.sequence_conv(s, None, P.concat([m, n]), 2, False, -1, 1)
    C.gru(C.sequence_conv(s, None, m[:, :3], 1, False, 0, 1), n[:3, :1], n[:1, :3], None,
        'tanh', 'sigmoid', False, True, False)
    cond(k > 1, lambda: P.tanh(m * n) * m, lambda: P.exp(m + 1) * n)
    cond(k > 2, lambda: m * n, lambda: cond(k > 1, lambda: P.exp(m.T + 1)[:2],
        lambda: n[:2]).T @ n[2:])
    P.static.nn.switch_case(k, {1: lambda: m * m, 2: lambda: P.sin(n * 2)}, lambda: m * n)
    repeat(k, lambda _, a: P.tanh(a @ n).reshape([2, 8]).sum(0).tile([2]).reshape([4, 4]), m * 1)
    repeat(k - 2, lambda _, a: P.tanh(a @ n), m * 1)
    repeat(k * 3, lambda t, a: F.softmax(a + x[:, :, t]), y[:, :, 0])
    repeat(k + 1, lambda t, a: cond(t > 0, lambda: P.tanh(a), lambda: a * n), m * 1)
    stacked(powers(m, k))
    joined_and_read(m)
    P.static.nn.static_pylayer(lambda a: P.tanh(a), [m], lambda g: g * 3) * n"""),
]

FORWARD_ONLY = [
    *(f"P.{name}(x)" for name in "ceil floor round sign trunc isnan isinf isfinite numel".split()),
    *(f"P.{name}(m, n)" for name in "equal not_equal less_than greater_equal fmax fmin".split()),
    *(f"P.{name}(b, m > 0)" for name in "logical_and logical_or logical_xor bitwise_and".split()),
    *lines("""P.remainder(j, k) + P.floor_divide(j, k)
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
    F.interpolate(x[:, 0], [k - 1], mode='linear', data_format='NCW'), F.interpolate(x[None],
        P.concat([i, i[:1]]).astype('int32'), mode='trilinear', data_format='NDHWC')
    F.interpolate(x[0, :, :, :3], scale_factor=0.4, mode='linear', data_format='NCW'),
        F.interpolate(x[None], scale_factor=[0.7, 2, 0.25], mode='trilinear', data_format='NCDHW')
    F.interpolate(x.tile([1, 1, 15, 5]), scale_factor=[0.7, 4.1], mode='nearest')
    F.lp_pool2d(p, 3, 3, 2, 1, ceil_mode=True), F.lp_pool2d(p, 1.5, [2, 3], data_format='NHWC')
    F.max_pool2d(x, 3, 2, 1, True, True), F.max_pool3d(x[None], 3, 2, 0, True, True)
    F.batch_norm(x, v * 2, v * v, None, None, epsilon=0.1)
    b + (m > 0), b.astype('uint8') * 200 + b.astype('uint8') * 100, P.where(b, m > 0, n > 0)
    P.gather(b, i), P.index_select(b, i, 1), P.roll(b, 1, 0), C.masked_select(b, m > 0)
    C.tile(j.astype('uint8'), [2, 2]), P.sort(j.astype('uint8'), 0), P.cumsum(j.astype('int8'), 0)
    P.floor(j), P.ceil(j), P.exp(j), P.any(m), P.allclose(j, j), P.gather(m, i - 2, k - 1)
    P.put_along_axis(m, i[None], n, 1, broadcast=False), P.assign(np.float64([0.1, 0.2]))
    P.strided_slice(m, [0], [3], [-9], [k - 4]), x[::-1, -2::-2], m[k::-1, 3:0:-1], m[:-k:-1]
    P.concat([m[-9::-1], m[9::2], m])
    joined(m, -1)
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
    in_place(m, b)
    cond(k > 1, lambda: (m + n, v), lambda: (m, v * 2))
    cond(k > 2, lambda: m + n, lambda: cond(k > 1, lambda: -m, lambda: n))
    swap_in_loop(m, n, k)
    repeat(k, lambda t, a: repeat(t + 1, lambda _, c: P.sin(c), a * n), m * 1)
    P.static.setitem(m * 2, (slice(None, None, -2), slice(2, None, -1)), v[:3]), m[2:-9:-1]
    cond(k > 1, lambda: repeat(k, lambda _, a: P.sin(a) * n, m * 1), lambda: n * m)
    written_in_branch(m, k)
    array_length(powers(m, k)), array_read(powers(v, k), k.reshape([1]))
    powers(m, k)[-1], powers(m, k)[k - 1], stacked(powers(m, k)[1:]), stacked(powers(m, k)[-9:-k
        + 1])
    popped(powers(m, k))
    P.round(P.floor(m * 4) / 2), P.round(m * 50, -1), P.round(d, 2), P.round(j)
    F.thresholded_relu(m, 0.5, -2.0), P.copysign(m, v), P.copysign(m, v * -0.0)
    P.divide(m, v, rounding_mode='trunc'), P.divide(j - 3, k, rounding_mode='trunc')
    P.floor_divide(j - 3, k), P.remainder(j - 3, k), P.floor_divide(m, v), j / k, j * 0.5
    m + d, m * k, m > k, P.where(b, m, d), P.cumsum(j.astype('int32')), 2**j
    m.astype('float16').astype('float32') > 0, m.astype('bfloat16').astype('float32') > 0
    P.bitwise_or(j, k), P.bitwise_xor(j, k), ~j, j <= k, P.is_empty(x)
    P.argsort(j.flatten().tile([9]), descending=True, stable=True), P.argmax(x, k)
    C.var(x, [1, 3], True, True, 1.0), C.std(x, [], False, False, 0.0)
    P.bucketize(m, P.sort(v)), P.unique(j // 2, True, True, True), P.isin(i, j // 2)
    P.nan_to_num(m / P.floor(n)), P.nansum(m), P.count_nonzero(b), P.diff(m), P.outer(v, v)
    P.eye(k, k + 1), P.linspace(v[0], v[1], k + 1), P.arange(k), P.range(0, k, 0.5)
    P.full(i, 2.5), P.full_like(x, v[0]), C.fill(m, 0.5), P.empty_like(m).shape[0] * m
    P.shape(P.empty([k, 3])), C.shape(x), C.full_batch_size_like(x, [1, 3], P.float32, 2.0, 0, 0,
        P.CPUPlace())
    P.assign(m, n * 1), m.detach(), C.memcpy(m, 0), C.reverse(m, [0])
    C.clip_by_norm(m, 1.0), C.fc(m, n, v, 1, 'relu', False)
    asserted(k > 0, m)
    P.metric.accuracy(m, j, 2), F.sequence_mask(i, k * 2), F.sequence_mask(i)
    F.gather_tree(j.reshape([2, 1, 2]), j.reshape([2, 1, 2]) % 2)
    P.text.viterbi_decode(x[0], y[0, 0], j[:, 0] + 1), C.crf_decoding(s, P.concat([m, n[:2]]),
        None, None)
    F.affine_grid(x[:, :2, 0, :3], P.concat([i - 1, i + 1]).astype('int32')
        + P.assign(np.int32([0, 1, 0, 0])))
    C.anchor_generator(x, [8.0, 16.0], [0.5, 1.0], [0.1, 0.1, 0.2, 0.2], [4.0, 4.0], 0.5)
    V.box_coder(boxes(p, 4, 9), [0.1, 0.1, 0.2, 0.2], boxes(p * p, 3, 9))
    V.box_coder(boxes(p, 4, 9), m * m, x[:, :, 0, :4], 'decode_center_size', False)
    V.yolo_box(P.concat([x, y, p], 1), P.assign(np.int32([[40, 50]] * 2)), [4, 5, 9, 7], 1, 0.4, 8)
    V.nms(boxes(p, 20, 9), 0.3), V.nms(boxes(p, 4, 9), 0.1, v)
    V.matrix_nms(boxes(p, 36, 1)[None], p[1:].reshape([1, 4, 36]), 0.3, 0.2, 20, 9, True,
        return_index=True)
    C.multiclass_nms3(boxes(p, 36, 9)[None], p[1:].reshape([1, 4, 36]), None, 0.3, 20, 9, 0.4,
        False, 1.0, -1)
    V.generate_proposals(p[:, :1], x / 4, P.full([2, 2], 30.0), boxes(p, 36, 30).reshape([6, 6, 1,
        4]),
        P.ones([6, 6, 1, 4]), 20, 6, return_rois_num=True)
    V.distribute_fpn_proposals(boxes(p, 20, 99), 2, 3, 3, 25, rois_num=P.assign(np.int32([12, 8])))
    C.collect_fpn_proposals([boxes(p, 4, 9), boxes(p, 4, 5)], [m[:, :1], n[:, :1]],
        [P.assign(np.int32([1, 3]))] * 2, 5)
    C.fake_quantize_abs_max(m, 8, 1), C.fake_channel_wise_quantize_abs_max(w, 4, 0, 1, False)
    C.fake_quantize_moving_average_abs_max(m, state(1), state(1), state(1), 0.9, 8, False, 1)
    C.fake_quantize_moving_average_abs_max(m, v[:1] ** 2, None, None, 0.9, 8, True, 1)[0], v
    C.fake_quantize_range_abs_max(m, state(1), None, 9, 8, True, 1)[0]
    C.fake_dequantize_max_abs(m, v[:1], 127.0), C.fake_channel_wise_dequantize_max_abs(w, [v],
        [8], 1, 1)
    within(P.rand([k, 50]), 0, 1), within(P.uniform([50], min=v[0] * 0 + 2, max=3), 2, 3)
    within(P.normal(5, 0.1, [k, 50]), 4, 6), within(P.randint(3, 9, [k * 20]), 3, 8)
    within(P.bernoulli(p), 0, 1), within(F.dropout(p, 0.5), 0, 1.8), P.randperm(9).sort()
    within(C.truncated_gaussian_random([50], 0.0, 1.0, 0, -2.0, 2.0, P.float32, P.CPUPlace()), -2,
        2)
    within(C.uniform_random_batch_size_like(x, [1, 50], 0, 0, 2.0, 3.0, 0, 0, 0, 1.0, P.float32),
        2, 3)"""),
]

# The ops that few networks use. First those whose gradients convert too.
RARE_DIFFERENTIABLE = lines("""P.erfinv(p) + P.lgamma(p) + P.digamma(p)
    P.kron(m, n).sum() + P.dist(m, n) + P.cross(m[:, :3], n[:, :3], 1)
    P.cumprod(m, 1) + P.cummax(m, 1)[0] + P.cummin(m, 0)[0] + P.logcumsumexp(m, 1)
    P.kthvalue(m, 2)[0] + P.mode(m)[0]
    P.diag(v) + P.diagonal(m, 1).sum() + P.trace(m) + P.linalg.det(m)
    F.bilinear(m, n, w.flatten()[:32].reshape([2, 4, 4]), v[None, :2])
    nn.SpectralNorm([4, 4])(m)
    F.rrelu(m, training=False) + F.maxout(x, 2).sum() + F.temporal_shift(x, 2).sum()
    F.affine_grid(x[:, :2, 0, :3], [2, 1, 3, 3])
    V.deform_conv2d(x, y[:, :1, :4, :4].tile([1, 18, 1, 1]), w)
    V.deform_conv2d(x, y[:, :1, :4, :4].tile([1, 18, 1, 1]), w, mask=p[:, :1, :4, :4].tile([1, 9,
        1, 1]))
    V.roi_pool(x, boxes(p, 3, 6), P.assign(np.int32([2, 1])), 2)
    V.psroi_pool(x.tile([1, 2, 1, 1]), boxes(p, 3, 5), P.assign(np.int32([2, 1])), 2)
    P.crop(m, [2, 2], [1, 1])
    C.fill_diagonal(m, 2.0, 1, False) + P.diagonal_scatter(m, v)
    P.geometric.send_u_recv(m, j[:, 0], j[:, 0] // 2, 'mean')
    P.geometric.send_ue_recv(m, n, j[:, 0], j[:, 0] // 2, 'mul', 'max')
    P.geometric.send_uv(m, n, i, i // 2, 'mul')
    P.geometric.segment_mean(m, P.sort(j[:, 0]) // 2)
    P.multiplex([m, n], (j % 2).astype('int32'))
    P.complex(m, n).angle() + P.complex(m, n).real() * P.complex(n, m).imag()
    P.fft.irfft(P.fft.fft(P.fft.rfft(m), axis=0))
    P.signal.overlap_add(P.signal.frame(m, 2, 1), 2)
    P.i0(m) + P.i0e(m) + P.i1(m) + P.i1e(m) + P.polygamma(m * m + 1, 1)
    P.linalg.matrix_power(m, 3) + P.linalg.multi_dot([m, n, m])
    P.renorm(m, 2, 0, 1.0)
    P.linalg.solve(m + 4 * P.eye(4), n) + P.linalg.triangular_solve(m + 4 * P.eye(4), n)
    P.linalg.cholesky(m @ m.T + P.eye(4))
    P.nanmedian(x, 1)
    P.linalg.cholesky_solve(n, P.tril(m) + 4 * P.eye(4))""")
RARE = RARE_DIFFERENTIABLE + lines("""P.i0(m), P.i0e(m), P.i1(m), P.i1e(m)
    P.bincount(i), P.bincount(j[:, 0], v, k * 3), P.unique_consecutive(j[:, 0] // 2, True, True)
    P.diag_embed(v, 1), C.fill_diagonal(m, 2.0, 1, False), P.tril_indices(3, 4), P.triu_indices(3,
        4)
    P.linalg.solve(m, n), P.linalg.cholesky(m @ m.T + P.eye(4)), P.linalg.matrix_power(m, 3)
    P.linalg.multi_dot([m, n, m]), P.linalg.triangular_solve(m, n)
    P.crop(m, [2, 2], [1, 1]), P.crop(m, (i // 2 + 1).astype('int32'), (i - 1).astype('int32'))
    P.as_real(P.fft.fft(P.fft.rfft(m))), P.fft.irfft(P.as_complex(m[:, :2]))
    P.complex(m, n).conj().imag(), P.complex(m, n).real(), P.angle(P.complex(m, n))
    P.signal.overlap_add(P.signal.frame(m, 2, 1), 2)
    P.histogram(m, 4, -1, 1), P.logspace(0, 2, 3), P.nextafter(m, n), P.shard_index(j, 4, 2, 1)
    C.edit_distance(j.T, j.T // 2, i[:1], i[:1] + 1, True)
    P.linalg.slogdet(m), P.linalg.lu(m), P.linalg.qr(m)[1].abs(), P.linalg.svd(m)[1]
    P.linalg.eigh(m + m.T)[0], P.linalg.eigvalsh(m, 'U')
    within(P.multinomial(p[0, 0], k), 0, 5), within(P.poisson(p), 0, 99)
    within(C.exponential_(p * 1, 2.0), 0, 99)""")

# Only Paddle runs their conversions. Oarlock has no poisson, and its gradient of spectral_norm
# follows the power iteration, which Paddle's does not.
ONLY_IN_PADDLE = [text for text in RARE if "poisson" in text or "SpectralNorm" in text]

# Built of ProgramDesc ops, and made PIR by Paddle's translator, as many official models were.
TRANSLATED_DIFFERENTIABLE = lines("""op('matmul', 'Out', X=m, Y=n, transpose_X=True, alpha=0.5)
    op('reshape', 'Out', X=x, shape=[0, -1])
    op('soft_relu', 'Out', X=m)
    op('lrn', 'Out MidOut', X=x, n=3, alpha=0.1)
    op('lstm', 'Hidden Cell BatchGate BatchCellPreAct', Input=s, Weight=m[:1], Bias=n[:1],
        use_peepholes=False, H0=m[1:, :1], C0=n[1:, :1])
    op('fused_elemwise_add_activation', 'Out IntermediateOut', X=m, Y=n,
        functor_list=['relu', 'elementwise_add'], save_intermediate_out=True)""")
# Paddle 3.3.1 runs the kernel of quantize_linear for the first, and fails on the second. So the
# expected values are those of the original in Paddle 2.
BROKEN_IN_PADDLE_3 = [
    "op('dequantize_linear', 'Y', X=w, Scale=v * v, ZeroPoint=v * 0, quant_axis=1)",
    "op('sequence_pool', 'Out MaxIndex', X=op('lod_reset', 'Out', X=m, target_lod=[0, 1, 4]))",
]
TRANSLATED = (
    TRANSLATED_DIFFERENTIABLE
    + BROKEN_IN_PADDLE_3
    + lines("""op('seed', 'Out', seed=7)
    op('soft_relu', 'Out', X=m, threshold=1.0)
    op('fused_elemwise_activation', 'Out IntermediateOut', X=m, Y=n, scale=0.5,
        functor_list=['elementwise_mul', 'scale'])
    op('box_clip', 'Output', Input=s * 9, ImInfo=P.assign(np.float32([[6, 8, 1]] * 3)))
    op('moving_average_abs_max_scale', 'Out OutScale', X=m, is_test=True)
    op('quantize_linear', 'Y', X=m, Scale=v[:1] ** 2, ZeroPoint=v[:1] * 0, quant_axis=-1)
    op('quantize_linear', 'Y', X=w, Scale=v * v, ZeroPoint=v * 0, round_type=1)
    cond(k > 1, lambda: m + n, lambda: m * n)
    repeat(k, lambda _, a: P.tanh(a @ n), m * 1)
    array_length(powers(m, k)), stacked(powers(m, k))""")
)

# Three steps of each.
TRAINING = [
    *(
        f"fit(nn.Linear(4, 4)(m), n, O.{name}(0.1))"
        for name in "SGD Momentum Adam AdamW Adagrad Adadelta Adamax RMSProp Lamb".split()
    ),
    *lines("""fit(nn.Linear(4, 4)(m), n, O.AdamW(O.lr.StepDecay(0.1, 1), weight_decay=0.1,
        grad_clip=nn.ClipGradByGlobalNorm(0.1)))
    fit(nn.Linear(4, 4)(m), n, O.Momentum(0.1, use_nesterov=True, weight_decay=0.1,
        grad_clip=nn.ClipGradByNorm(0.1)))
    fit(nn.Linear(4, 4)(m), n, O.RMSProp(0.1, momentum=0.5, centered=True))
    fit(nn.Linear(4, 4)(m), n, O.SGD(0.1, weight_decay=P.regularizer.L1Decay(0.1)))
    fit(nn.Linear(4, 4)(m), n, O.Adam(0.1, v[:1] * 0 + 0.5, weight_decay=0.1))
    fit(nn.Linear(4, 4)(m), n, MergedAdam())
    fit(nn.Embedding(4, 4, sparse=True)(i.tile([2])), n, O.SGD(0.1,
        grad_clip=nn.ClipGradByGlobalNorm(0.1)))
    fit(nn.Linear(4, 4)(m), n, LossScaling())
    fit(nn.BatchNorm2D(4)(nn.Conv2D(4, 4, 3, padding=1, bias_attr=False)(x)), y, O.Momentum(0.1))
    fit(nn.LSTM(6, 6)(x[0])[0], y[0], O.Adam(0.1))
    fit(nn.TransformerEncoderLayer(6, 2, 8, 0.0)(x[0], y[:1, :1]), p[0], O.SGD(0.1))
    fit(recurrence(x), y[:, :, 0], O.Momentum(0.1))"""),
]

# In networks.py.
NETWORKS = "translator rotary greedy stack beam tagger table detector windows speech".split()

WITH_GRADIENTS = DIFFERENTIABLE + RARE_DIFFERENTIABLE + TRANSLATED_DIFFERENTIABLE
WITH_GRADIENTS += EQUIVALENTS.values()
ALL = DIFFERENTIABLE + FORWARD_ONLY + RARE + TRANSLATED + TRAINING + NETWORKS

ARCHITECTURES = (
    "alexnet densenet121 googlenet inception_v3 mobilenet_v1 mobilenet_v2 mobilenet_v3_small "
    "resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 vgg11"
).split()
