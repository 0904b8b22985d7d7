"""Every gradient op against finite differences, with each subset of its outputs absent."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.cli import report
from support.finite_differences import Differentiable, whole_trial, with_each_subset_absent
from support.op_check import VARIANTS, Lod, Op, check_trials
from support.samples import Samples

NORM = ["X", "Scale", "Bias"]
WITH_SHAPE = ["Out", "XShape"]
OFFSETS = [[0, 1, 4]]
ELSEWHERE = {
    # Of complex numbers. test_signal.py compares them with Paddle's.
    *(f"{op}_grad" for op in "angle complex real imag fft_c2c fft_c2r fft_r2c stft".split()),
    # tests/python/test_training_step.py has these.
    *("fused_attention_qkv_grad", "batch_norm_relu_gradients"),
    # tests/test_control_flow.py has their differences.
    *("while_grad", "conditional_block_grad", "pylayer_grad", "tensor_array_to_tensor_grad"),
    # Paddle 2.6 cannot run their ops on a CPU; test_layers.py has their differences.
    *("batch_fc_grad", "flash_attn_grad", "fused_rms_norm_quant_grad", "lp_pool2d_grad"),
    *("fused_rotary_position_embedding_grad", "fused_softmax_mask_grad", "rms_norm_grad"),
    *("fused_softmax_mask_upper_triangle_grad", "swiglu_grad"),
    # Paddle runs it only as a view. test_selections.py has its sums.
    "tensor_unfold_grad",
    # Deliberately no derivative: that of rounding is 0. See test_quantize.py.
    "stright_throuth_estimator_grad",
    # These ops draw numbers, or Paddle has them only for GPUs. See test_random.py and test_loss.py.
    *("uniform_random_inplace_grad", "gaussian_inplace_grad"),
    *("gumbel_softmax_grad", "dropout_nd_grad", "margin_cross_entropy_grad"),
}


def op(kind, inputs, attrs=None, outputs=("Out",), grad=None, forward=None, dropped=None, **more):
    """One array is the input X. By default every input of floats has a gradient."""
    inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
    if grad is None:
        firsts = {slot: x[0] if isinstance(x, list) and x else x for slot, x in inputs.items()}
        grad = [
            slot
            for slot, x in firsts.items()
            if isinstance(x, Lod) or (isinstance(x, np.ndarray) and x.dtype.kind == "f")
        ]
    case = Op(kind, inputs, attrs or {}, outputs, grad, atol=2e-5, **more)
    return Differentiable(case, forward, dropped)


def functions(make):
    def spread(low, high):
        return np.linspace(low, high, 8, dtype="f4") + make.uniform(0, 0.04, 8)

    for kind in """abs asinh atan ceil celu cos cosh elu erf exp expm1 floor gelu hard_shrink
        hard_sigmoid hard_swish leaky_relu logsigmoid mish relu relu6 round selu sigmoid silu sin
        sinh soft_relu softplus softshrink softsign square stanh swish tanh tanh_shrink
        thresholded_relu trunc""".split():
        yield op(kind, np.concatenate([spread(-7, 7), spread(-1.3, 1.3)]))
    for kind in "acos asin atanh tan".split():
        yield op(kind, spread(-0.9, 0.9))
    for kind in "acosh log log10 log1p log2 reciprocal rsqrt sqrt".split():
        yield op(kind, spread(1.1, 9))
    for kind, attrs in [
        ("brelu", {"t_min": -1.0, "t_max": 2.0}),
        ("celu", {"alpha": 0.5}),
        ("clip", {"min": -1.0, "max": 0.5}),
        ("elu", {"alpha": -0.5}),
        ("gelu", {"approximate": True}),
        ("mish", {"threshold": 1.0}),
        ("pow", {"factor": 3.0}),
        ("soft_relu", {"threshold": 1.5}),
        ("softplus", {"beta": 2.0, "threshold": 3.0}),
        ("label_smooth", {"epsilon": 0.25}),
    ]:
        yield op(kind, spread(-3, 3), attrs)
    yield from (op(kind, spread(0.2, 0.9)) for kind in ("digamma", "lgamma", "erfinv"))
    for kind in "i0", "i0e", "i1", "i1e":
        yield op(kind, {"x": spread(-3, 3)}, {}, ["out"])
    yield op("polygamma", {"x": spread(1, 3)}, {"n": 1}, ["out"])
    yield op("logit", spread(0.02, 0.94), {"eps": 0.2})
    yield op("pow", np.float32([0, 2]), {"factor": 0.0})
    for mode in "downgrade_in_infer", "upscale_in_train":
        attrs = {"dropout_implementation": mode, "fix_seed": True, "seed": 3}
        yield op("dropout", spread(-3, 3), attrs, ["Out", "Mask"])


def arithmetic(make):
    normal = make.normal
    for name in "add sub mul div max min pow fmax fmin heaviside".split():
        for x, y in ([2, 3], [2, 3]), ([2, 1, 3], [2, 1]):
            yield op(
                f"elementwise_{name}",
                {"X": make.uniform(0.5, 2, *x), "Y": make.uniform(0.5, 2, *y)},
            )
    yield op("elementwise_pow", {"X": np.float32([0, 2]), "Y": np.float32([2, 3])}, grad=["Y"])
    yield op("atan2", {"X1": normal(4), "X2": normal(4)})
    yield op("where", {"Condition": normal(6) > 0, "X": normal(6), "Y": normal(6)})
    yield op("lerp", {"X": normal(2, 3), "Y": normal(3), "Weight": normal(2, 1)}, grad=["X", "Y"])
    yield op("prelu", {"X": normal(2, 3, 2), "Alpha": normal(3)}, {"mode": "channel"})
    for functors in itertools.permutations(["relu", "elementwise_add"]):
        attrs = {"functor_list": functors, "save_intermediate_out": True}
        operands = {"X": normal(2, 3), "Y": normal(3)}
        yield op("fused_elemwise_add_activation", operands, attrs, ["Out", "IntermediateOut"])


def reductions(make):
    x = make.normal(2, 3, 2)
    for name in "sum mean max min prod amax amin".split():
        yield op(f"reduce_{name}", x, {"dim": [0, 2]})
    yield op("reduce_prod", np.float32([[2, 0, 3], [0, 5, 0], [1, 2, 4]]), {"dim": [1]})
    yield from (op(kind, x) for kind in ("mean", "squared_l2_norm"))
    yield op("l1_norm", x, forward=lambda x: np.abs(x).sum())
    yield op("frobenius_norm", x, {"dim": [1, 2]})
    for order in 0.0, 1.0, 1.5, 2.0, np.inf, -np.inf:
        yield op("p_norm", x, {"porder": order, "axis": 1})
    yield op("p_norm", x / 64, {"porder": 8.0, "axis": 1})
    yield op("norm", x, {"axis": 1, "epsilon": 0.5}, ["Out", "Norm"])
    yield op("logsumexp", x, {"axis": [1]})
    yield op("cumsum", x, {"axis": 1, "exclusive": True, "reverse": True})
    yield op("cumsum", x, {"flatten": True})
    yield op("cumprod", np.float32([[2, 0, 3], [0, 5, 0], [1, 2, 4]]), {"dim": 1})
    yield op("logcumsumexp", x, {"axis": 1, "reverse": True})
    for kind in "cummax", "cummin":
        yield op(kind, {"x": x}, {"axis": 1}, ["out", "indices"])
    for kind, attrs in ("kthvalue", {"k": 2, "axis": 1}), ("mode", {}):
        yield op(kind, x, attrs, ["Out", "Indices"])
    for axes in [1], [0, 2]:
        yield op("nanmedian", x, {"axis": axes}, ["Out", "MedianIndex"])
    for kind in "SUM", "MEAN", "MAX":
        operands = {"X": make.normal(3, 2), "SegmentIds": np.int64([0, 2, 2])}
        yield op("segment_pool", operands, {"pooltype": kind}, ["Out", "SummedIds"])


def algebra(make):
    normal = make.normal
    for kind in "dot", "cross", "kron", "dist":
        yield op(kind, {"X": normal(2, 3), "Y": normal(2, 3)})
    yield op("addmm", {"Input": normal(1, 2), "X": normal(2, 3), "Y": normal(3, 2)}, {"Beta": 2.0})
    yield op("mv", {"X": normal(2, 3), "Vec": normal(3)})
    yield op("multi_dot", {"X": [normal(2), normal(2, 3), normal(3, 2)]})
    for n in 0, 3, -2:
        yield op("matrix_power", normal(2, 2) / 4 + np.eye(2, dtype="f4"), {"n": n})
    yield op("trace", {"Input": normal(2, 3, 2)}, {"offset": 1})
    yield op(
        "renorm",
        normal(3, 4) * np.float32([[9], [0.1], [2]]),
        {"p": 2.0, "axis": 0, "max_norm": 1.0},
    )
    yield op("maxout", normal(1, 4, 1, 2), {"groups": 2})
    operands = {"X": normal(2, 2), "Y": normal(2, 3), "Weight": normal(2, 2, 3)}
    yield op("bilinear_tensor_product", operands | {"Bias": normal(1, 2)})
    yield op("frame", normal(7), {"frame_length": 3, "hop_length": 2})
    yield op("overlap_add", normal(3, 2), {"hop_length": 2})


def softplus(x):
    return np.logaddexp(0, x)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def losses(make):
    x, p, q = make.normal(3, 4), make.uniform(0.1, 0.9, 3, 4), make.uniform(0.1, 0.9, 3, 4)
    hard = np.int64([[3], [0], [1]])
    for use_softmax, (label, attrs) in itertools.product(
        (True, False), [(hard, {"ignore_index": 1}), (q, {"soft_label": True})]
    ):
        yield op(
            "softmax_with_cross_entropy",
            {"Logits": p, "Label": label},
            attrs | {"use_softmax": use_softmax},
            ["Loss", "Softmax"],
            ["Logits"],
        )
    yield op(
        "softmax_with_cross_entropy",
        {"Logits": np.float32([[0, 200, 1, 2], [-90, 0, 1, 2], [1, 2, 3, 4]]), "Label": hard},
        {},
        ["Loss", "Softmax"],
        forward=lambda x: -np.take_along_axis(log_softmax(x), hard, 1),
    )
    yield op("cross_entropy", {"X": p, "Label": q}, {"soft_label": True}, ["Y"], ["X"])
    yield op("cross_entropy", {"X": p, "Label": hard}, {"ignore_index": 1}, ["Y"])
    yield op("cross_entropy2", {"X": p, "Label": hard}, {}, ["Y", "XShape", "MatchX"])
    for reduction in "none", "mean", "sum":
        operands, attrs = {"X": x, "Label": hard[:, 0], "Weight": p[0]}, {"reduction": reduction}
        yield op("nll_loss", operands, attrs, ["Out", "Total_weight"], ["X"])
        yield op("kldiv_loss", {"X": x, "Target": p}, attrs, ["Loss"], ["X"])
    yield op("bce_loss", {"X": p, "Label": q}, grad=["X"])
    yield op("huber_loss", {"X": x, "Y": q}, {"delta": 0.75}, ["Out", "Residual"])
    label = q[:, :1].copy()
    yield op(
        "log_loss",
        {"Predicted": p[:, :1].copy(), "Labels": label},
        {"epsilon": 0.125},
        ["Loss"],
        ["Predicted"],
        lambda p: -label * np.log(p + 0.125) - (1 - label) * np.log(1.125 - p),
    )
    sigmoid = "sigmoid_cross_entropy_with_logits"
    ignored = np.where(q < 0.3, np.float32(-100), q)
    yield op(sigmoid, {"X": x, "Label": ignored}, {"normalize": True}, grad=["X"])
    yield op(
        sigmoid,
        {"X": x, "Label": q, "pos_weight": 1 + 2 * q},  # What Python makes of a weight of 3.
        grad=["X"],
        forward=lambda x: 3 * q * softplus(-x) + (1 - q) * softplus(x),
    )
    yield op(sigmoid, {"X": x * 0, "Label": q}, grad=["X"])
    left, side = np.float32([[-2], [0.5], [0], [3]]), np.float32([[1], [0], [1], [1]])
    sign = 2 * side - 1
    operands = {"Logits": left, "Labels": side}
    yield op(
        "hinge_loss", operands, {}, ["Loss"], ["Logits"], lambda x: np.maximum(1 - x * sign, 0)
    )
    yield op(
        "modified_huber_loss",
        {"X": left, "Y": side},
        {},
        ["Out", "IntermediateVal"],
        ["X"],
        lambda x: np.where(x * sign < -1, -4 * x * sign, np.maximum(1 - x * sign, 0) ** 2),
    )
    yield op(
        "rank_loss",
        {"Label": side, "Left": left, "Right": left / 4},
        grad=["Left", "Right"],
        forward=lambda a, b: softplus(a - b) - side * (a - b),
    )
    yield op("bpr_loss", {"X": np.round(x), "Label": hard}, {}, ["Y"])
    yield op("identity_loss", x)
    yield op("rrelu", x, {"is_test": True}, ["Out", "Noise"])
    lengths = {"LogitsLength": np.int64([4, 3]), "LabelLength": np.int64([2, 1])}
    operands = {"Logits": make.normal(4, 2, 3), "Label": np.int32([[1, 1], [2, 1]]), **lengths}
    yield op("warpctc", operands, {}, ["Loss", "WarpCTCGrad"])
    # The one alignment takes a class that is far less likely than the other.
    yield op(
        "warpctc",
        {"Logits": np.float32([[[150, 0]]]), "Label": np.int32([[1]])}
        | dict.fromkeys(lengths, np.int64([1])),
        {},
        ["Loss", "WarpCTCGrad"],
        forward=lambda x: -log_softmax(x)[0, :, 1:],
    )


def products(make):
    normal = make.normal
    for x, y in itertools.product((False, True), repeat=2):
        operands = {"X": normal(2, 1, 2, 2), "Y": normal(2, 2, 2)}
        yield op("matmul_v2", operands, {"trans_x": x, "trans_y": y})
        operands = {"X": normal(2, 2, 2), "Y": normal(2, 2)}
        yield op("matmul", operands, {"transpose_X": x, "transpose_Y": y, "alpha": 0.5})
    yield op("matmul_v2", {"X": normal(3), "Y": normal(2, 3, 2)})
    yield op("mul", {"X": normal(2, 2, 2), "Y": normal(4, 3)})
    yield op("bmm", {"X": normal(2, 2, 3), "Y": normal(2, 3, 1)})
    yield op("inverse", {"Input": normal(3, 3) + 3 * np.eye(3, dtype="f4")}, {}, ["Output"])
    for equation, shapes in ("bij,jk->ik", [(2, 2, 3), (3, 2)]), ("ii,ik->k", [(2, 2), (2, 3)]):
        operands = {"Operands": [normal(*shape) for shape in shapes]}
        outputs = {"Out": 1, "InnerCache": 2, "XShape": 2}
        yield op("einsum", operands, {"equation": equation}, outputs)
    for name, suffix in itertools.product(
        ("conv2d", "depthwise_conv2d", "conv3d"), ("", "_transpose")
    ):
        depth = [1] * (name == "conv3d")
        operands = {"Input": normal(1, 2, *depth, 3, 3), "Filter": normal(2, 1, *depth, 2, 2)}
        attrs = {"groups": 2, "strides": [*depth, 2, 1], "paddings": [*depth, 1, 0]}
        if depth:
            attrs["paddings"][0] = 0
        yield op(name + suffix, operands, attrs, ["Output"])
    operands = {"Input": normal(1, 2, 2, 2), "Offset": normal(1, 4, 1, 2)}
    operands["Filter"] = normal(1, 2, 2, 1)
    for kind, mask in ("deformable_conv_v1", {}), ("deformable_conv", {"Mask": normal(1, 2, 1, 2)}):
        yield op(kind, operands | mask, {"im2col_step": 1}, ["Output"])
    yield op("fsp", {"X": normal(1, 2, 2, 2), "Y": normal(1, 1, 2, 2)})
    yield op("add_position_encoding", normal(1, 2, 4), {"alpha": 0.5})
    operands = {"Input": normal(1, 6), "HiddenPrev": normal(1, 2), "Weight": normal(2, 6)}
    yield op(
        "gru_unit", operands | {"Bias": normal(1, 6)}, {}, ["Hidden", "Gate", "ResetHiddenPrev"]
    )


def matrices(make):
    x, y = make.normal(2, 3, 3) + 3 * np.eye(3, dtype="f4"), make.normal(3, 2)
    yield op("solve", {"X": x, "Y": y})
    for upper, transpose, unit in itertools.product((False, True), repeat=3):
        attrs = {"upper": upper, "transpose": transpose, "unitriangular": unit}
        yield op("triangular_solve", {"X": x, "Y": y}, attrs)
    yield op("cholesky_solve", {"X": y, "Y": x})
    # These two take their operand to be symmetric.
    square = x @ x.swapaxes(1, 2)

    def symmetric(function):
        return lambda x: function((x + x.swapaxes(1, 2)) / 2)

    yield op("cholesky", square, forward=symmetric(np.linalg.cholesky))
    outputs = ["Eigenvalues", "Eigenvectors"]
    yield op("eigvalsh", square, {}, outputs, forward=symmetric(np.linalg.eigvalsh))
    yield from (op(kind, {"Input": -x / 3}) for kind in ("determinant", "slogdeterminant"))
    yield op("determinant", {"Input": np.float32([[1, 2], [2, 4]])})
    operands = {"X": y, "Pivots": np.int32([3, 2])}
    yield op("lu_unpack", operands, {}, ["L", "U", "Pmat"], grad_from=["L", "U"])
    operands = {"Weight": x, "U": make.normal(3), "V": make.normal(6)}
    yield op("spectral_norm", operands, {"dim": 1, "power_iters": 2}, grad=["Weight"])


def local_response(x):
    squares = np.pad(x**2, [(0, 0), (1, 1), (0, 0), (0, 0)])
    return x * (2 + 0.5 * sliding_window_view(squares, 3, 1).sum(-1)) ** -0.75


def norms(make):
    normal = make.normal

    def affine(*shape):
        return {"X": normal(*shape), "Scale": np.float32([1.5, 0, -0.5, 2]), "Bias": normal(4)}

    moments = ["Y", "Mean", "Variance"]
    saved = ["Y", "SavedMean", "SavedVariance"]
    yield op("layer_norm", affine(3, 4), {}, moments)
    yield op("layer_norm", {"X": normal(2, 4), "Scale": [], "Bias": []}, {}, moments)
    yield op("instance_norm", affine(2, 4, 3), {}, saved)
    for shape, layout in ((2, 4, 1, 2), "NCHW"), ((2, 1, 2, 4), "NHWC"):
        attrs = {"data_layout": layout}
        yield op("group_norm", affine(*shape), attrs | {"groups": 2}, moments)
        yield op("affine_channel", affine(*shape), attrs)
        measuring = {"is_test": True, "trainable_statistics": True}
        for mode in {}, {"use_global_stats": True}, {"is_test": True}, measuring:
            yield op(
                "batch_norm",
                affine(*shape) | {"Mean": normal(4), "Variance": make.uniform(1, 2, 4)},
                attrs | mode,
                [*saved, "ReserveSpace"],
                NORM,
                updates={"MeanOut": "Mean", "VarianceOut": "Variance"},
            )
    attrs = {"n": 3, "k": 2.0, "alpha": 0.5}
    yield op("lrn", normal(1, 4, 1, 2), attrs, ["Out", "MidOut"], forward=local_response)
    for kind in "softmax", "log_softmax":
        yield op(kind, normal(2, 3, 2), {"axis": 1})
    yield op("log_softmax", np.float32([[0, -200, 1, -70]]), forward=log_softmax)
    # The gradients of the statistics are no derivatives: they carry the batch's own statistics.
    sums = {name: make.uniform(1, 9, 4) for name in ("BatchSize", "BatchSum", "BatchSquareSum")}
    outputs = ["Y", "Means", "Scales"]
    operands = {"X": normal(2, 4), **sums, "scale_w": normal(4), "bias": normal(4)}
    attrs = {"enable_scale_and_shift": True}
    yield op("data_norm", operands, attrs, outputs, ["X", "scale_w", "bias"])
    yield op("data_norm", operands | {"scale_w": [], "bias": []}, {}, outputs, ["X"])


def images(make):
    normal = make.normal
    for rank in 2, 3:
        x = normal(1, 2, *[1] * (rank - 2), 3, 4)
        window = {"ksize": [1, 2, 2][-rank:], "strides": [1, 1, 2][-rank:]}
        window["paddings"] = [0, 1, 1][-rank:]
        for kind, more in ("max", {}), ("avg", {}), ("avg", {"exclusive": False}):
            yield op(f"pool{rank}d", x, window | more | {"pooling_type": kind})
        yield op(f"pool{rank}d", x, window | {"pooling_type": "avg", "adaptive": True})
        yield op(f"max_pool{rank}d_with_index", x, window, ["Out", "Mask"])
        operands = {"X": x, "Indices": make.integers(0, 8, *x.shape, dtype="i4")}  # Some repeat.
        attrs = {"ksize": [2] * rank, "output_size": [1, 2, 4][-rank:]}
        name, more = ("unpool", {"unpooling_type": "max"}) if rank == 2 else ("unpool3d", {})
        yield op(name, operands, attrs | more)
    yield op(
        "pool2d",
        normal(1, 1, 4, 6),
        {"pooling_type": "max", "adaptive": True, "ksize": [2, 2]},
        forward=lambda x: x.reshape(1, 1, 2, 2, 2, 3).max((3, 5)),
    )
    ranks = {"nearest": 2, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
    for (method, rank), suffix, corners in itertools.product(
        ranks.items(), ("", "_v2"), (False, True)
    ):
        attrs = {"interp_method": method, "align_corners": corners, "align_mode": 0}
        attrs |= dict(zip(("out_w", "out_h", "out_d"), [5, 2, 3][:rank]))
        yield op(f"{method}_interp{suffix}", normal(1, 1, *[2, 3, 3][-rank:]), attrs)
    for mode, padding in itertools.product(
        ("bilinear", "nearest"), ("zeros", "border", "reflection")
    ):
        operands = {"X": normal(1, 2, 2, 3), "Grid": normal(1, 2, 3, 2) * 1.2}
        attrs = {"mode": mode, "padding_mode": padding, "align_corners": padding == "zeros"}
        yield op("grid_sampler", operands, attrs, ["Output"])
    operands = {"X": normal(1, 1, 4, 4), "ROIs": np.float32([[-0.7, 0.3, 2.6, 3.9]])}
    attrs = {"pooled_height": 2, "pooled_width": 2}
    yield op("roi_align", operands | {"RoisNum": np.int32([1])}, attrs, grad=["X"])
    operands |= {"X": normal(1, 8, 2, 2), "RoisNum": np.int32([1])}
    yield op("roi_pool", operands, attrs, ["Out", "Argmax"], ["X"])
    yield op("psroi_pool", operands, attrs | {"output_channels": 2}, grad=["X"])
    yield op("affine_grid", {"Theta": normal(1, 2, 3)}, {"output_shape": [1, 1, 2, 3]}, ["Output"])
    for kind in "max", "avg":
        yield op("spp", normal(1, 1, 3, 4), {"pyramid_height": 2, "pooling_type": kind})
    window = {"kernel_sizes": [2, 2], "strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1]}
    yield op("unfold", normal(1, 1, 3, 3), window, ["Y"])
    yield op("fold", normal(1, 4, 4), window | {"output_sizes": [3, 3]}, ["Y"])
    yield op(
        "im2sequence",
        normal(1, 1, 3, 3),
        {"kernels": [2, 2]},
        forward=lambda x: sliding_window_view(x[0, 0], (2, 2)).reshape(4, 4),
    )


def movement(make):
    normal = make.normal
    x = normal(2, 1, 3)
    for kind, attrs in [
        ("reshape", {"shape": [3, 2]}),
        ("transpose", {"axis": [2, 0, 1]}),
        ("expand_v2", {"shape": [2, 2, 2, 3]}),
        ("expand_as_v2", {"target_shape": [2, 2, 3]}),
        ("roll", {"shifts": [1], "axis": [2]}),
        ("tril_triu", {"diagonal": 1}),
    ]:
        yield op(kind, x, attrs)
    for kind, attrs in [
        ("reshape", {"shape": [3, 2]}),
        ("transpose", {"axis": [2, 0, 1]}),
        ("squeeze", {"axes": [1]}),
        ("unsqueeze", {"axes": [0]}),
        ("flatten", {"axis": 2}),
    ]:
        yield op(f"{kind}2", x, attrs, WITH_SHAPE)
        if kind not in ("reshape", "transpose"):
            yield op(f"{kind}2", x, attrs, WITH_SHAPE, dropped=(kind, attrs))
    yield op("flatten_contiguous_range", x, {"start_axis": 0}, WITH_SHAPE)
    operands = {"X": x, "RepeatTimes": [], "repeat_times_tensor": []}
    yield op("tile", operands, {"repeat_times": [2, 2]})
    operands = {"X": x, "ExpandTimes": [], "expand_times_tensor": []}
    yield op("expand", operands, {"expand_times": [1, 2, 2]})
    yield op("repeat_interleave", {"X": x, "RepeatsTensor": np.int32([2, 0, 3])}, {"dim": 2})
    yield op("concat", {"X": [x, normal(2, 2, 3), x]}, {"axis": 1})
    yield op("stack", {"X": [x, x, x]}, {"axis": 1}, ["Y"])
    yield op("unstack", x, {"axis": 2, "num": 3}, {"Y": 3})
    yield op("meshgrid", {"X": [normal(2), normal(3)]}, {}, {"Out": 2})
    image = normal(1, 1, 2, 4)
    yield op(
        "shuffle_channel",
        normal(1, 6, 1, 2),
        {"group": 2},
        forward=lambda x: x[:, [0, 3, 1, 4, 2, 5]],
    )
    yield op("temporal_shift", normal(2, 4, 1, 1), {"seg_num": 2})
    for kind in "crop", "crop_tensor":
        yield op(kind, normal(3, 3), {"shape": [2, 2], "offsets": [1, 0]})
    yield op("diag_v2", normal(3), {"offset": 1})
    yield op("diagonal", {"Input": normal(2, 3)}, {"offset": 1})
    yield op("fill_diagonal", normal(2, 3), {"value": 2.0})
    yield op("fill_diagonal_tensor", {"X": normal(2, 3), "Y": normal(2)}, grad=["X"])
    yield op("broadcast_tensors", {"X": [normal(2, 1), normal(1, 3)]}, {}, {"Out": 2})
    rows = [normal(2, 3), normal(2, 3)]
    yield op("multiplex", {"X": rows, "Ids": np.int32([[1], [0]])})
    for kind in "partial_concat", "partial_sum":
        yield op(kind, {"X": rows}, {"start_index": 1, "length": 2})
    sources, targets = np.int32([0, 1, 1]), np.int32([1, 0, 1])
    edges = {"X": rows[0], "Src_index": sources, "Dst_index": targets}
    yield op("graph_send_recv", edges, {}, ["Out", "Dst_count"], ignore=["Dst_count"])
    attrs = {"message_op": "MUL"}
    edges |= {"Y": normal(3, 3)}
    yield op("graph_send_ue_recv", edges, attrs, ["Out", "Dst_count"], ignore=["Dst_count"])
    edges = {"x": rows[0], "y": rows[1], "src_index": sources, "dst_index": targets}
    yield op("graph_send_uv", edges, attrs, ["out"])
    yield op("channel_shuffle", normal(1, 6, 1, 2), {"groups": 2})
    yield op("pixel_shuffle", normal(1, 4, 1, 2), {"upscale_factor": 2})
    yield op("pixel_unshuffle", image, {"downscale_factor": 2})
    padded = {"paddings": [0, 0, 0, 0, 1, 0, 2, 1]}
    yield op("pad", image, padded)
    yield op("pad", image, padded, dropped=("pad2d", {"paddings": [1, 0, 2, 1]}))
    for mode in "constant", "reflect", "replicate", "circular":
        yield op("pad3d", image[None], {"paddings": [2, 1, 1, 0, 0, 0], "mode": mode})
    bounds = {"axes": [3], "starts": [3], "ends": [0], "infer_flags": [1]}
    yield op("slice", {"Input": image}, bounds | {"starts": [1], "ends": [3]})
    yield op("strided_slice", {"Input": image}, bounds | {"strides": [-2]})
    bounds = {"axes": [3], "starts": [0], "ends": [4], "steps": [2]}
    yield op("set_value", {"Input": image, "ValueTensor": normal(2)}, bounds)


def picks(make):
    normal = make.normal
    x, rows, along = normal(3, 3), np.int64([2, 0, 2]), np.int64([[2, 0, 2], [1, 1, 0], [0, 1, 2]])
    for axis in 0, 1:
        yield op("gather", {"X": x, "Index": rows}, {"axis": axis})
    yield op("index_select", {"X": x, "Index": rows}, {"dim": 1})
    yield op("gather_nd", {"X": x, "Index": along[:, :1] // 2})
    yield op("index_sample", {"X": x, "Index": along})
    yield op("take_along_axis", {"Input": x, "Index": along}, {"Axis": 1}, ["Result"])
    yield op("masked_select", {"X": x, "Mask": x > 0}, {}, ["Y"])
    for flag in False, True:
        yield op("scatter", {"X": x, "Ids": rows, "Updates": normal(3, 3)}, {"overwrite": flag})
        operands = {"x": x, "indices": [rows], "value": normal(3, 1)}
        yield op("index_put", operands, {"accumulate": flag}, ["out"])
    yield op("scatter_nd_add", {"X": x, "Index": rows[:, None], "Updates": normal(3, 3)})
    yield op("index_add", {"X": x, "Index": rows, "AddValue": normal(3, 3)}, {"axis": 1})
    for how, own in ("assign", True), ("add", True), ("add", False):
        operands = {"Input": x, "Index": along, "Value": normal(3, 3)}
        attrs = {"Axis": 1, "Reduce": how, "Include_self": own}
        yield op("put_along_axis", operands, attrs, ["Result"])
    yield op("lookup_table_v2", {"W": x, "Ids": rows}, {"padding_idx": 0})
    yield op("lookup_table", {"W": x, "Ids": rows[:, None]}, {"padding_idx": 0})
    for kind, attrs in ("top_k", {"k": 2}), ("top_k_v2", {"k": 2, "axis": 0}), ("argsort", {}):
        yield op(kind, x, attrs, ["Out", "Indices"])


def sequences(make):
    normal = make.normal

    def listed(width):
        return Lod(normal(4, width), OFFSETS)

    for kind in "AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST":
        yield op("sequence_pool", listed(2), {"pooltype": kind}, ["Out", "MaxIndex"])
    yield op("sequence_softmax", listed(1))
    attrs = {"contextLength": 2, "contextStart": -1}
    earlier = np.diag([0, 1, 1], -1)  # Picks the row before each, within its sequence.
    yield op(
        "sequence_conv",
        {"X": listed(2), "Filter": normal(4, 2)},
        attrs,
        forward=lambda x, weights: np.hstack([earlier @ x, x]) @ weights,
    )
    yield op("lod_reset", listed(2), {"target_lod": [0, 2, 4]})
    yield op("sequence_reshape", listed(2), {"new_dim": 1})
    for kind in "sequence_expand", "sequence_expand_as":
        yield op(kind, {"X": normal(2, 2), "Y": listed(1)}, grad=["X"])
    yield op("sequence_concat", {"X": [listed(2), listed(2)]})
    yield op("sequence_pad", {"X": listed(2), "PadValue": normal(1)}, {}, ["Out", "Length"], ["X"])
    yield op("sequence_unpad", {"X": normal(2, 3, 2), "Length": np.int64([1, 3])})
    for flag in False, True:
        operands = {"Input": listed(4), "Weight": normal(1, 4), "Bias": normal(1, 7 if flag else 4)}
        operands |= {"H0": normal(2, 1), "C0": normal(2, 1)}
        outputs = ["Hidden", "Cell", "BatchGate", "BatchCellPreAct"]
        yield op("lstm", operands, {"is_reverse": flag, "use_peepholes": flag}, outputs)
        operands = {"Input": listed(3), "Weight": normal(1, 3), "Bias": normal(1, 3)}
        outputs = ["Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden"]
        attrs = {"is_reverse": flag, "origin_mode": flag}
        yield op("gru", operands | {"H0": normal(2, 1)}, attrs, outputs)
    for mode, gates in ("LSTM", 4), ("GRU", 3), ("RNN_TANH", 1), ("RNN_RELU", 1):
        states = [normal(2, 2, 2) for _ in range(2 if mode == "LSTM" else 1)]
        weights = [normal(2 * gates, 2) for _ in range(4)] + [normal(2 * gates) for _ in range(4)]
        operands = {"Input": normal(3, 2, 2), "PreState": states, "WeightList": weights}
        yield op(
            "rnn",
            operands | {"SequenceLength": np.int32([1, 3])},
            {"mode": mode, "is_bidirec": True, "hidden_size": 2, "input_size": 2},
            {"Out": 1, "State": len(states), "Reserve": 1, "DropoutState": 1},
            grad_from=["Out", "State"],
        )


FAMILIES = [functions, arithmetic, reductions, losses, products, norms, images, movement, picks]
FAMILIES.append(algebra)
FAMILIES.append(sequences)
FAMILIES.append(matrices)


def check_family(family, seed, variants):
    wholes = map(whole_trial, family(Samples(seed)))
    check_trials(
        [part for whole in wholes for part in with_each_subset_absent(whole)], variants, []
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients(family):
    check_family(family, 0, ["copies"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_in_every_variant(family, seed):
    check_family(family, seed, VARIANTS)


def test_every_gradient_op_that_runs_has_a_case():
    cases = [case for family in FAMILIES for case in family(Samples())]
    forward = {case.dropped[0] if case.dropped else case.case.type for case in cases}
    covered = {"cross_entropy_grad2" if op == "cross_entropy2" else f"{op}_grad" for op in forward}
    running = {name for name, op in report("ops").items() if "_grad" in name and op["devices"]}
    assert running - {"prim.stop_gradient", "fc_gradients"} == covered | ELSEWHERE
