"""Resizing, and sampling images at points."""

import itertools

import numpy as np

from support.op_check import Op, check_ops

random = np.random.default_rng(4)
RANKS = {"nearest": 2, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
ALIGNMENTS = [{"align_corners": True}, *({"align_corners": False, "align_mode": m} for m in (0, 1))]


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def test_resizing():
    cases = []
    for (method, rank), alignment, layout in itertools.product(
        RANKS.items(), ALIGNMENTS, ["NCHW", "NHWC"]
    ):
        x = {"X": normal(2, *random.integers(3, 8, rank + 1))}
        attrs = alignment | {"interp_method": method, "data_layout": layout}
        sizes = dict(zip(("out_w", "out_h", "out_d"), random.integers(1, 20, rank).tolist()))
        scales = random.choice([0.5, 0.7, 1.3, 2.0], rank).tolist()
        cases += [
            Op(f"{method}_interp_v2", x, attrs | sizes, grad=["X"]),
            Op(f"{method}_interp_v2", x, attrs | {"scale": scales}),
            Op(f"{method}_interp", x, attrs | {"scale": scales[0]}),
        ]
    check_ops(cases, variants=["inputs"])


def test_sizes_from_operands():
    size = np.array([7, 9], np.int32)
    special = normal(1, 2, 4, 5)
    special[0, :, 1, 2] = np.nan, np.inf
    check_ops(
        Op(
            f"{method}_interp_v2",
            {"X": x} | given,
            {"interp_method": method, "align_corners": False} | attrs,
        )
        for method in ("nearest", "bilinear")
        for x, given, attrs in [
            (normal(1, 2, 4, 5), {"OutSize": size}, {}),
            (normal(1, 2, 4, 5), {"OutSize": size}, {"scale": [2.0, 2.0]}),
            (normal(1, 2, 4, 5), {"SizeTensor": [size[:1], size[1:]]}, {"scale": [2.0, 2.0]}),
            (normal(1, 2, 4, 5), {"Scale": np.array([1.5], np.float32)}, {}),
            (special, {}, {"out_h": 4, "out_w": 5}),
            (special, {}, {"scale": [2.0, 2.0]}),
        ]
    )


def test_grids():
    cases = [
        Op(
            "grid_sampler",
            {"X": normal(2, 3, 4, 5), "Grid": normal(2, 3, 6, 2) * 1.5},
            {"mode": mode, "padding_mode": padding, "align_corners": corners},
            ["Output"],
            grad=["X", "Grid"],
        )
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
        for corners in (False, True)
    ]
    cases += [
        Op(
            "affine_grid",
            {"Theta": normal(2, 2, 3)},
            {"output_shape": [2, 1, 3, 4], "align_corners": corners},
            ["Output"],
        )
        for corners in (False, True)
    ]
    check_ops(cases)


def test_grids_in_three_dimensions():
    cases = [
        Op(
            "grid_sampler",
            {"X": normal(2, 2, 3, 4, 5), "Grid": normal(2, 2, 3, 2, 3)},
            {"mode": mode, "padding_mode": padding, "align_corners": corners},
            ["Output"],
            grad=["X", "Grid"] if mode == "bilinear" else [],
        )
        for mode in ("bilinear", "nearest")
        for padding in ("zeros", "border", "reflection")
        for corners in (False, True)
        if (mode, padding) != ("nearest", "zeros")
    ]
    # Here Paddle asks whether a point is inside before it rounds, and so gives 0 for the first two.
    operands = {"X": np.float32([[[[[3, 4, 5]]]]]), "Grid": np.zeros((1, 1, 1, 3, 3), np.float32)}
    operands["Grid"][..., 0] = -1.25, 1.25, 1.75
    truth = {"Output.out0": np.float32([[[[[3, 5, 0]]]]])}
    cases.append(Op("grid_sampler", operands, {"mode": "nearest"}, ["Output"], truth=truth))
    for corners in False, True:
        attrs = {"output_shape": [2, 1, 2, 3, 4], "align_corners": corners}
        cases.append(Op("affine_grid", {"Theta": normal(2, 3, 4)}, attrs, ["Output"], ["Theta"]))
    check_ops(cases)


def test_resizing_other_element_types():
    attrs = {"out_h": 7, "out_w": 3, "align_corners": False}
    x = normal(1, 2, 4, 5)
    check_ops(
        Op(
            f"{method}_interp_v2",
            {"X": x.astype(dtype)},
            attrs | {"interp_method": method},
            **loose,
        )
        for method, dtype, loose in [
            ("bilinear", np.float16, {"rtol": 2e-3, "atol": 2e-3}),  # Two roundings of f16.
            ("bilinear", np.float64, {}),
            ("bicubic", np.float64, {}),
        ]
    )
