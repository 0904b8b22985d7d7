"""Convolutions, transposed ones and their gradients, against stock Paddle."""

import numpy as np
import pytest

from support.op_check import Op, check_ops

BOTH = ["Input", "Filter"]


def image(random, channels, sizes, last, dtype):
    shape = [random.integers(1, 3), *sizes]
    shape.insert(len(shape) if last else 1, channels)
    return random.standard_normal(shape).astype(dtype)


def random_conv(random, op_type, dtype=np.float32):
    rank = 3 if "3d" in op_type else 2
    transposed = "transpose" in op_type
    groups = int(random.integers(1, 4))
    depthwise = op_type.startswith("depthwise")
    inputs = groups * (1 if depthwise else int(random.integers(1, 6)))
    outputs = groups * (1 if depthwise and transposed else int(random.integers(1, 6)))
    kernel = random.integers(1, 4, rank)
    last = bool(random.integers(2))
    attrs = {
        "strides": random.integers(1, 4, rank),
        "dilations": random.integers(1, 3, rank),
        "paddings": random.integers(0, 3, rank * random.integers(1, 3)),
        "padding_algorithm": str(random.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"])),
        "groups": groups,
        "data_format": ["NCHW", "NHWC"][last],
    }
    if rank == 3 and not transposed:
        attrs["data_format"] = ["NCDHW", "NDHWC"][last]
    if depthwise and transposed:  # Paddle has only this case on the CPU.
        attrs["dilations"] = [1, 1]
    if transposed and random.integers(2):
        attrs["output_padding"] = random.integers(0, attrs["strides"])
    channels = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    operands = {
        "Input": image(random, inputs, random.integers(5, 9, rank), last, dtype),
        "Filter": random.standard_normal([*channels, *kernel]).astype(dtype),
    }
    # Paddle has no CPU kernel for this one gradient.
    grad = [] if depthwise and transposed else BOTH
    return Op(op_type, operands, attrs, ["Output"], grad, atol=1e-4)


@pytest.mark.parametrize(
    "op_type",
    [
        "conv2d",
        "depthwise_conv2d",
        "conv3d",
        "conv2d_transpose",
        "depthwise_conv2d_transpose",
        "conv3d_transpose",
    ],
)
def test_seeded_attributes(op_type):
    random = np.random.default_rng(1)
    dtypes = [np.float32] * 10 + [np.float64] * 2
    check_ops(random_conv(random, op_type, dtype) for dtype in dtypes)


def test_defaults_one_gradient_and_output_size():
    random = np.random.default_rng(2)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(2, 4, 6, 5), (4, 4, 3, 2)])
    operands = {"Input": x, "Filter": w}
    check_ops(
        [
            Op("conv2d", operands, {}, ["Output"], ["Input"]),
            Op("conv2d", operands, {"data_format": "AnyLayout"}, ["Output"], ["Filter"]),
            Op(
                "conv2d",
                {"Input": x[:, :, :2].copy(), "Filter": w},
                {"strides": [2, 2]},
                ["Output"],
            ),
            Op("conv2d_transpose", operands, {}, ["Output"], BOTH),
            Op(
                "conv2d_transpose",
                operands,
                {"strides": [2, 3], "output_size": [14, 16]},
                ["Output"],
            ),
        ]
    )


def test_nan_and_infinity():
    random = np.random.default_rng(3)
    x, w = (random.standard_normal(shape, np.float32) for shape in [(1, 2, 9, 9), (2, 2, 3, 3)])
    x[0, 0, 1, 1], x[0, 1, 7, 7] = np.nan, np.inf
    check_ops(
        Op(op_type, {"Input": x, "Filter": w}, {"paddings": [1, 1]}, ["Output"])
        for op_type in ["conv2d", "conv2d_transpose"]
    )


def test_bias_and_residual_count_only_where_paddle_applies_them():
    """With one pixel, so that the order in which oneDNN leaves a result does not matter."""
    random = np.random.default_rng(4)
    x, w, bias = (random.standard_normal(s, np.float32) for s in [(1, 4, 1, 1), (4, 4, 1, 1), 4])
    operands = {"Input": x, "Filter": w, "Bias": bias}
    check_ops(
        Op(op_type, operands | more, {"use_mkldnn": flag, "is_test": True}, ["Output"])
        for op_type, more in [("conv2d", {"ResidualData": x}), ("conv2d_transpose", {})]
        for flag in (False, True)
    )


def test_deformable():
    random = np.random.default_rng(5)

    def case(masked, groups, parts, dtype):
        shapes = {"Input": (2, 4, 5, 6), "Offset": (2, parts * 12, 3, 4)}
        shapes["Filter"] = (6, 4 // groups, 3, 2)
        shapes |= {"Mask": (2, parts * 6, 3, 4)} if masked else {}
        operands = {slot: random.standard_normal(s).astype(dtype) for slot, s in shapes.items()}
        attrs = {"strides": [2, 1], "paddings": [1, 0], "dilations": [1, 2], "im2col_step": 1}
        attrs |= {"groups": groups, "deformable_groups": parts}
        kind = "deformable_conv" if masked else "deformable_conv_v1"
        return Op(kind, operands, attrs, ["Output"], list(operands), atol=1e-4)

    forms = [(1, 1, np.float32), (2, 1, np.float32), (1, 2, np.float32), (2, 2, np.float64)]
    check_ops(case(masked, *form) for masked in (False, True) for form in forms)
