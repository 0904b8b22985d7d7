"""Quantisation ops, against stock Paddle."""

import itertools

import numpy as np

from support.op_check import Op, check_ops
from support.samples import Samples

STATE = {"InState": np.float32([2]), "InAccum": np.float32([3])}
AVERAGES = ["OutScale", "OutState", "OutAccum"]
# With a scale of 127, each of these is a tie.
TIES = np.arange(-130, 130, dtype="f4") + np.float32(0.5)


def test_fake_quantisation():
    x = Samples().normal(3, 4, 5, 2)
    cases = []
    for kind, rounding in itertools.product(["quantize", "quantize_dequantize"], [0, 1]):
        attrs = {"round_type": rounding, "bit_length": 8 - 2 * rounding}
        grad = ["X"] if kind == "quantize_dequantize" else []
        for data in x, x * 0:
            cases.append(Op(f"fake_{kind}_abs_max", {"X": data}, attrs, ["Out", "OutScale"], grad))
        for axis in 0, 1:
            by_channel = {**attrs, "quant_axis": axis}
            cases.append(
                Op(
                    f"fake_channel_wise_{kind}_abs_max",
                    {"X": x},
                    by_channel,
                    ["Out", "OutScale"],
                    grad,
                )
            )
        moving = f"fake_{kind}_moving_average_abs_max"
        cases.append(
            Op(
                moving,
                {"X": x, "InScale": np.float32([1]), **STATE},
                attrs,
                ["Out", *AVERAGES],
                grad,
            )
        )
        fixed = {"X": TIES, "InScale": np.float32([127])}
        for op in moving, "fake_quantize_range_abs_max":
            cases.append(
                Op(op, fixed, {"round_type": rounding, "is_test": True}, ["Out", "OutScale"])
            )
    cases.append(Op("moving_average_abs_max_scale", {"X": x, **STATE}, {}, ["Out", *AVERAGES]))
    check_ops(cases)


def test_fake_dequantisation():
    make = Samples()
    x = make.integers(-127, 128, 3, 4, 5, dtype="f4")
    by_channel = "fake_channel_wise_dequantize_max_abs"
    two = {"quant_bits": [8, 6]}
    check_ops(
        [
            Op("fake_dequantize_max_abs", {"X": x, "Scale": np.float32([3])}, {"max_range": 127.0}),
            Op(by_channel, {"X": x, "Scales": [make.normal(3)]}),
            Op(by_channel, {"X": x, "Scales": [make.normal(4)]}, {"quant_axis": 1}),
            Op(by_channel, {"X": x, "Scales": [make.normal(4), make.normal(1)]}, two),
            Op(
                by_channel,
                {"X": x, "Scales": [make.normal(5), make.normal(1)]},
                {**two, "x_num_col_dims": 2},
            ),
        ]
    )


def test_linear_quantisation():
    make = Samples()
    x = make.normal(3, 4, 5)
    cases = []
    for axis, count in (-1, 1), (0, 3), (1, 4):
        scales = {"Scale": make.uniform(1, 2, count), "ZeroPoint": np.zeros(count, "f4")}
        for attrs in {}, {"round_type": 1, "bit_length": 4}, {"only_observer": True}:
            for op in "quantize_linear", "dequantize_linear":
                cases.append(Op(op, {"X": x, **scales}, {"quant_axis": axis, **attrs}, ["Y"]))
        cases.append(
            Op("dequantize_linear", {"X": np.int8(x * 30), **scales}, {"quant_axis": axis}, ["Y"])
        )
        state, outputs = (STATE, AVERAGES) if axis < 0 else ({}, ["OutScale"])
        training = {"quant_axis": axis, "is_test": False}
        cases.append(Op("quantize_linear", {"X": x, **scales, **state}, training, ["Y", *outputs]))
    check_ops(cases)


def test_dequantisation_of_integers():
    make = Samples()
    x = np.arange(-128, 128, dtype="i1").reshape(8, 32)
    scale = {"Scale": np.float32([3])}
    table = np.hstack([np.sort(make.normal(8, 2)), x.view("f4")])
    lookup = {"W": table, "Ids": make.integers(0, 8, 2, 9, 1)}
    check_ops(
        [
            Op("dequantize_abs_max", {"X": x, **scale}, {"max_range": 127.0}),
            Op("dequantize_abs_max", {"X": x * np.int16(99), **scale}, {"max_range": 32767.0}),
            Op("dequantize_log", {"X": x, "Dict": make.normal(128)}),
            Op("lookup_table_dequant", lookup),
            Op("lookup_table_dequant", lookup, {"padding_idx": int(lookup["Ids"][0, 0, 0])}),
        ]
    )
