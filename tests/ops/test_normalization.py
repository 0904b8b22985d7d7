"""Normalisations, softmax and their gradients, against stock Paddle."""

import numpy as np
import pytest

from support.op_check import Op, check_ops

ALL = ["X", "Scale", "Bias"]
IMAGES = [((3, 20, 5, 4), "NCHW"), ((3, 7, 4, 20), "NHWC"), ((2, 20, 3, 2, 3), "NCHW")]


@pytest.fixture(params=[np.float32, np.float64])
def normal(request):
    random = np.random.default_rng(1)
    return lambda *shape: np.array(random.standard_normal(shape), request.param)


def affine(normal, shape, width=20):
    return {"X": 2 * normal(*shape) + 1, "Scale": normal(width), "Bias": normal(width)}


def batch_norm(normal, shape, attrs, grad=ALL):
    statistics = {"Mean": normal(20), "Variance": normal(20) ** 2 + 0.5}
    saved = ["SavedMean", "SavedVariance"]
    unsaved = attrs.get("is_test") or attrs.get("use_global_stats") or shape == (1, 20)
    return Op(
        "batch_norm",
        affine(normal, shape) | statistics,
        attrs,
        ["Y", *saved, "ReserveSpace"],
        grad,
        updates={"MeanOut": "Mean", "VarianceOut": "Variance"},
        ignore=["ReserveSpace", *(saved if unsaved else [])],
        atol=5e-5,
    )


def test_batch_norm(normal):
    modes = [{"momentum": 0.7, "epsilon": 1e-3}, {"is_test": True}, {"use_global_stats": True}]
    cases = [
        batch_norm(normal, shape, mode | {"data_layout": layout})
        for shape, layout in [*IMAGES, ((9, 20), "NCHW"), ((4, 20, 6), "NCHW")]
        for mode in modes
    ]
    cases.append(batch_norm(normal, (1, 20), {}))
    cases.append(batch_norm(normal, (5, 20), {"is_test": True, "trainable_statistics": True}, []))
    check_ops(cases)


def test_layer_norm(normal):
    outputs = ["Y", "Mean", "Variance"]
    cases = [
        Op("layer_norm", affine(normal, (2, 3, 37), width), {"begin_norm_axis": axis}, outputs, ALL)
        for axis, width in [(1, 111), (2, 37)]
    ]
    cases.append(
        Op(
            "layer_norm",
            {"X": normal(4, 32), "Scale": [], "Bias": []},
            {"epsilon": 1e-3},
            outputs,
            ["X"],
        )
    )
    cases.append(Op("layer_norm", affine(normal, (4, 20)), {}, outputs, ["Scale"]))
    check_ops(cases)


def test_group_and_instance_norm(normal):
    grouped = ["Y", "Mean", "Variance"]
    cases = [
        Op("group_norm", affine(normal, shape), {"groups": n, "data_layout": layout}, grouped, ALL)
        for shape, layout in IMAGES
        for n in (1, 4, 20)
    ]
    saved = ["Y", "SavedMean", "SavedVariance"]
    for shape in [(3, 20, 5, 4), (2, 20, 19)]:
        cases.append(Op("instance_norm", affine(normal, shape), {}, saved, ALL))
    cases.append(Op("instance_norm", {"X": normal(2, 3, 4, 5)}, {}, saved))
    cases.append(Op("group_norm", {"X": normal(2, 6, 4, 5)}, {"groups": 2}, grouped))
    check_ops(cases)


def test_affine_channel(normal):
    check_ops(
        Op("affine_channel", affine(normal, shape), {"data_layout": layout}, grad=ALL)
        for shape, layout in IMAGES[:2]
    )


def test_lrn():
    x = np.random.default_rng(2).standard_normal((2, 7, 4, 6), np.float32)
    check_ops(
        Op("lrn", {"X": x}, {"n": n, "alpha": 0.1, "data_format": layout}, ["Out", "MidOut"], ["X"])
        for n in (1, 5)
        for layout in ("NCHW", "NHWC")
    )


@pytest.mark.parametrize("op_type", ["softmax", "log_softmax"])
def test_softmax(normal, op_type):
    shapes = [((3, 37), -1), ((2, 5, 19), 1), ((4, 3), 0), ((1,), 0), ((), -1), ((2, 32), 1)]
    cases = [Op(op_type, {"X": normal(*s)}, {"axis": axis}, grad=["X"]) for s, axis in shapes]
    cases.append(
        Op(op_type, {"X": 8 * normal(3, 21)}, atol=1e-35 if op_type == "softmax" else 1e-5)
    )
    check_ops(cases)


def test_nan_and_infinity(normal):
    # In rows of eight or more, Paddle's vector code turns some NaNs of softmax into numbers.
    x = normal(5, 7)
    x[0, 2], x[1, 3], x[2, 4], x[3] = np.nan, np.inf, -np.inf, -np.inf
    check_ops(
        [
            Op("softmax", {"X": x}),
            Op("log_softmax", {"X": x[[0, 1, 3, 4]]}),  # For -inf, see test_differences.py.
            Op("layer_norm", {"X": x}, {}, ["Y", "Mean", "Variance"], ignore=["Variance"]),
        ]
    )
