"""Fused layers. Those that Paddle 2.6 cannot run on a CPU are checked against NumPy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support import run_paddle
from support.builder import Builder
from support.cli import oarlock, refusal
from support.finite_differences import central_differences, widened
from support.op_check import VARIANTS, Op, Trial, check_ops, check_trials
from support.samples import Samples

make = Samples(7)
normal = make.normal
FLAGS = (False, True)


class Stated(Trial):
    """A case whose results `meaning` gives by slot, and whose gradients are its differences."""

    def __init__(self, kind, inputs, attrs, meaning, grad=(), grad_from=(), renamed=None):
        self.case = Op(kind, inputs, attrs, atol=2e-5)
        self.operands = dict(inputs)
        wide = {slot: widened(x) for slot, x in inputs.items()}
        exact = meaning(**wide)
        outputs = {slot: f"{slot}.out" for slot in exact}
        self.expected = {
            outputs[s]: np.float32(y) if y.dtype == "f8" else y for s, y in exact.items()
        }
        self.ops = [Builder().op(kind, {slot: slot for slot in inputs}, outputs, **attrs)]
        if grad:
            weights = {slot: normal(*exact[slot].shape) for slot in grad_from or list(exact)[:1]}
            self.operands |= {f"{slot}@GRAD": weight for slot, weight in weights.items()}

            def loss():
                results = meaning(**wide)
                return sum((results[slot] * weight).sum() for slot, weight in weights.items())

            for slot in grad:
                self.expected[f"{slot}@GRAD"] = np.float32(central_differences(loss, wide[slot]))
            reads = {name: name for name in self.operands}
            reads |= {(renamed or {}).get(slot, slot): name for slot, name in outputs.items()}
            writes = {f"{slot}@GRAD": f"{slot}@GRAD" for slot in grad}
            self.ops.append(Builder().op(f"{kind}_grad", reads, writes, **attrs))
        self.results = self.expected


def check(cases):
    check_trials(list(cases), VARIANTS, [])


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_small_layers_against_paddle():
    layers = {"W": [normal(3, 4), normal(4, 2)], "Bias": [normal(1, 4), normal(1, 2)]}
    cases = [
        Op("fsp", {"X": normal(2, 3, 4, 5), "Y": normal(2, 2, 4, 5)}, grad=["X", "Y"]),
        Op(
            "fusion_squared_mat_sub",
            {"X": normal(3, 4), "Y": normal(4, 2)},
            {"scalar": 0.5},
            ["Out", "SquaredX", "SquaredY", "SquaredXY"],
        ),
        Op("fusion_repeated_fc_relu", {"X": normal(5, 3)} | layers, {}, ["Out", "ReluOut"]),
    ]
    for width in 2, 8:
        attrs = {"alpha": 0.5, "beta": 2.0}
        cases.append(Op("add_position_encoding", {"X": normal(2, 5, width)}, attrs, grad=["X"]))
    for kind, flag in itertools.product(range(4), FLAGS):
        operands = {"Input": normal(2, 9), "HiddenPrev": normal(2, 3), "Weight": normal(3, 9)}
        operands |= {"Bias": normal(1, 9)} if flag else {}
        attrs = {"activation": kind, "gate_activation": 3 - kind, "origin_mode": flag}
        cases.append(Op("gru_unit", operands, attrs, ["Hidden", "Gate", "ResetHiddenPrev"]))
    check_ops(cases)


def test_batch_fc_and_masked_softmax():
    x = normal(2, 2, 3, 3)
    check(
        [
            Stated(
                "batch_fc",
                {"Input": normal(2, 3, 4), "W": normal(2, 4, 2), "Bias": normal(2, 2)},
                {},
                lambda Input, W, Bias: {"Out": Input @ W + Bias[:, None]},
                ["Input", "W", "Bias"],
            ),
            Stated(
                "fused_softmax_mask",
                {"X": x, "Mask": normal(2, 1, 3, 3)},
                {},
                lambda X, Mask: {"Out": softmax(X + Mask)},
                ["X"],
                renamed={"Out": "Softmax"},
            ),
            Stated(
                "fused_softmax_mask_upper_triangle",
                {"X": x},
                {},
                lambda X: {"Out": softmax(np.where(np.tri(3), X, -np.inf))},
                ["X"],
            ),
        ]
    )


def test_lp_pool2d():
    def case(power, ceil, last):
        def meaning(x):
            x = np.moveaxis(x, -1, 1) if last else x
            padded = np.pad(x, [(0, 0), (0, 0), (1, 1 + ceil), (0, ceil)])
            windows = sliding_window_view(padded, (3, 2), (2, 3))[:, :, ::2, ::2]
            y = np.linalg.norm(windows.reshape(*windows.shape[:4], 6), power, -1)
            return {"out": np.moveaxis(y, 1, -1) if last else y}

        attrs = {"kernel_size": [3, 2], "strides": [2, 2], "paddings": [1, 0], "ceil_mode": ceil}
        attrs |= {"norm_type": power, "data_format": "NHWC" if last else "NCHW"}
        x = make.uniform(0.5, 2, *((1, 4, 5, 2) if last else (1, 2, 4, 5)))
        return Stated("lp_pool2d", {"x": x}, attrs, meaning, ["x"])

    check(itertools.starmap(case, itertools.product((1.0, 2.5, np.inf), FLAGS, FLAGS)))


def test_swiglu():
    def meaning(x, y=None):
        x, y = np.split(x, 2, -1) if y is None else (x, y)
        return {"out": x / (1 + np.exp(-x)) * y}

    forms = [{"x": normal(2, 3, 4)}, {"x": normal(2, 3), "y": normal(2, 3)}]
    check(Stated("swiglu", operands, {}, meaning, list(operands)) for operands in forms)


def test_rms_norm():
    def inverse(x, axes):
        return 1 / np.sqrt(np.mean(x**2, axes, keepdims=True) + 0.25)

    def fused(x, norm_weight, norm_bias, bias, residual):
        total = x + bias + residual
        return {"out": total * inverse(total, -1) * norm_weight + norm_bias, "residual_out": total}

    def plain(x, scale):
        return {"y": x * inverse(x, (1, 2)) * scale, "invvar": inverse(x, (1, 2)).ravel()}

    def quantized(x, norm_weight):
        return {
            "out": np.int8(np.clip(np.rint(x * inverse(x, -1) * norm_weight * 63.5), -127, 127))
        }

    x, weight = normal(2, 3, 4), 2 * normal(4)
    operands = {"x": x, "norm_weight": weight, "norm_bias": normal(4), "bias": normal(4)}
    operands["residual"] = normal(2, 3, 4)
    attrs = {"epsilon": 0.25, "begin_norm_axis": 2}
    bounds = {"quant_scale": 0.5, "quant_max_bound": 127.0, "quant_min_bound": -127.0}
    check(
        [
            Stated("rms_norm", operands, attrs, fused, ["x", "norm_weight", "norm_bias"]),
            Stated("fused_rms_norm_quant", operands, attrs, fused, ["x"]),
            Stated("rms_norm", {"x": x, "norm_weight": weight}, attrs | bounds, quantized),
            Stated(
                "rms_norm",
                {"x": x, "scale": normal(3, 4)},
                {"epsilon": 0.25, "normalized_shape": [3, 4]},
                plain,
                ["x", "scale"],
            ),
        ]
    )


def test_flash_attn():
    def case(queries, shared, causal, masked):
        def meaning(q, k, v, attn_mask=0):
            k, v = (np.repeat(x, shared, 2) for x in (k, v))
            powers = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(3) + attn_mask)
            if causal:
                powers = powers * np.tri(queries, 3, 3 - queries)
            total = powers.sum(-1, keepdims=True)
            weights = powers / np.where(total == 0, 1, total)
            results = {"out": np.einsum("bhqk,bkhd->bqhd", weights, v)}
            return results | ({"softmax_lse": np.log(total[..., 0])} if total.all() else {})

        operands = {"q": normal(2, queries, 2 * shared, 3)}
        operands |= {"k": normal(2, 3, 2, 3), "v": normal(2, 3, 2, 3)}
        operands |= {"attn_mask": normal(2, 1, queries, 3)} if masked else {}
        return Stated("flash_attn", operands, {"causal": causal}, meaning, ["q", "k", "v"])

    forms = [(3, 1, False, False), (3, 2, True, False), (2, 2, False, True), (1, 1, True, False)]
    check(itertools.starmap(case, [*forms, (4, 1, True, True)]))


def test_rotary_position_embedding():
    def case(neighbours, time_major, tables):
        def meaning(q, k, sin=None, cos=None, position_ids=((0, 1, 2),)):
            if sin is None:
                angles = np.arange(3)[:, None] / 100.0 ** (np.arange(4) // 2 / 2)
                sin, cos = np.sin(angles), np.cos(angles)
            sin, cos = (table.reshape(-1, 1, 4)[np.array(position_ids)] for table in (sin, cos))
            if time_major:
                sin, cos = sin.swapaxes(0, 1), cos.swapaxes(0, 1)
            partner, sign = [1, 0, 3, 2], [-1, 1, -1, 1]
            if not neighbours:
                partner, sign = [2, 3, 0, 1], [-1, -1, 1, 1]
            given = {"out_q": q, "out_k": k}
            return {slot: x * cos + x[..., partner] * sign * sin for slot, x in given.items()}

        lead = (3, 2) if time_major else (2, 3)
        operands = {"q": normal(*lead, 2, 4), "k": normal(*lead, 1, 4)} | tables
        attrs = {"use_neox_rotary_style": neighbours, "time_major": time_major}
        kind = "fused_rotary_position_embedding"
        attrs["rotary_emb_base"] = 100.0
        return Stated(kind, operands, attrs, meaning, ["q", "k"], ["out_q", "out_k"])

    flat = {"sin": normal(5, 4), "cos": normal(5, 4)}
    picked = {slot: x.reshape(1, 5, 1, 4) for slot, x in flat.items()}
    picked["position_ids"] = make.integers(0, 5, 2, 3)
    forms = [*itertools.product(FLAGS, FLAGS, (flat, picked)), (True, False, {})]
    check(itertools.starmap(case, forms))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flash_attn(%x, %x, %x) {dropout = 0.5}", "dropout in training"),
        ("fused_rotary_position_embedding(%x)", "an even width"),
        ("rms_norm(%x) {normalized_shape = [4]}", "does not end in the normalized_shape"),
        ("add_position_encoding(%x)", "must be [batch, length, width]"),
        ('spp(%x) {pyramid_height = 40, pooling_type = "max"}', "pyramid_height is 40"),
    ],
)
def test_refusals(tmp_path, text, message):
    np.savez(tmp_path / "in.npz", x=normal(1, 2, 2, 3))
    (tmp_path / "m.oir").write_text(f"%x = feed : f32[1,2,2,3]\n%y = {text}\nfetch %y")
    assert message in refusal("run", tmp_path / "m.oir", "--input", tmp_path / "in.npz")


def test_oarlocks_own_ops_are_exported_as_ops_that_paddle_runs(tmp_path):
    shapes = {"x": (2, 4, 4, 4), "w": (4, 4, 2, 2), "each": (4, 1, 3, 3), "m": (4, 4), "b": (4,)}
    inputs = {name: normal(*shape) for name, shape in shapes.items()}
    feeds = [f"%{name} = feed : f32{list(shape)}" for name, shape in shapes.items()]
    ops = """
        %c = packed_conv2d(%x, %w, Bias: %b) {input_channels_first = true,
            activation_type = "relu6"}
        %d = packed_conv2d(%x, %each, Residual: %x) {groups = 4, paddings = [1, 1]}
        %t = packed_conv2d_transpose(%x, %w) {strides = [2, 2], activation_type = "hard_swish"}
        %f = packed_fc(%x, %m, Bias: %b, Residual: %d) {in_num_col_dims = 3,
            activation_type = "hard_sigmoid", slope = 0.1}
        %a = fused_attention_qkv(%x, %d, %f, Mask: %m) {scale = 0.5, heads_inner = true}
        %k = fused_attention_qkv(%x, %d, %f) {key_transposed = true}
        %s, %r = shuffle_channels([%x, %d])
        fetch %c, %t, %a, %k, %s, %r"""
    (tmp_path / "m.oir").write_text("\n".join([*feeds, ops]))
    np.savez(tmp_path / "in.npz", **inputs)
    given = [tmp_path / "m.oir", "-p", "none"]
    oarlock("run", *given, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    oarlock("opt", *given, "-o", tmp_path / "m.pdmodel")
    ours = dict(np.load(tmp_path / "out.npz"))
    program = run_paddle.open_program(tmp_path / "m.pdmodel")
    theirs = program.step(run_paddle.core.Scope(), inputs, list(ours))
    assert len(ours) == 6
    for name, want in theirs.items():
        np.testing.assert_allclose(ours[name], want, rtol=1e-4, atol=1e-4, err_msg=name)
