"""Reductions, norms and scans, against stock Paddle."""

import itertools

import numpy as np
import pytest

from support.builder import Builder
from support.op_check import Op, check_ops, results_on_each_device
from support.samples import Samples

REDUCTIONS = [f"reduce_{name}" for name in "sum mean max min prod amax amin".split()]


def test_seeded_axes():
    make = Samples()
    cases = []
    for op in [*REDUCTIONS, "frobenius_norm"] * 5:
        rank = int(make.integers(1, 5))
        axes = [
            axis - rank * int(make.integers(0, 2))
            for axis in range(rank)
            if make.random.random() < 0.5
        ]
        attrs = {
            "dim": axes,
            "keep_dim": make.random.random() < 0.5,
            "reduce_all": make.random.random() < 0.1,
        }
        cases.append(Op(op, {"X": make.uniform(0.9, 1.1, *make.shape(rank))}, attrs, grad=["X"]))
    check_ops(cases)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_tiles(threads):
    x = Samples().uniform(0, 1, 5, 131, 211)
    axes = [[0], [1], [2], [0, 1], [0, 2], [1, 2], []]
    cases = (Op(op, {"X": x}, {"dim": dim}) for op in ("reduce_mean", "reduce_max") for dim in axes)
    check_ops(cases, ["inputs"], ["--threads", threads])


def test_ties_and_edges():
    ties = np.float32([[1, 3, 3], [2, 2, 2]])
    infinite = np.float32([[np.inf, 1], [-np.inf, np.inf], [-np.inf, -np.inf]])
    cases = [Op(op, {"X": ties}, {"dim": [1]}, grad=["X"]) for op in REDUCTIONS]
    cases += [Op(op, {"X": np.array(2, "f4")}, {"dim": []}, grad=["X"]) for op in REDUCTIONS]
    cases += [
        Op(op, {"X": infinite}, {"dim": [1]}) for op in ("reduce_sum", "reduce_mean", "reduce_prod")
    ]
    cases += [Op(op, {"X": infinite[:2]}, {"dim": [1]}) for op in ("reduce_max", "reduce_min")]
    cases += [
        Op(op, {"X": x})
        for op in ("isnan", "isinf")
        for x in (ties, infinite, np.float32([1, np.nan]))
    ]
    check_ops(cases)


def test_element_types():
    make = Samples()
    cases = []
    for dtype in "i4", "i8", "f8":
        x = make.integers(-3, 4, 4, 5, dtype=dtype)
        cases += [Op(op, {"X": x}, {"dim": [1]}) for op in REDUCTIONS]
    truths = make.integers(0, 2, 9, 2, dtype="?")
    cases += [
        Op(op, {"X": truths}, {"dim": [1]}) for op in ("reduce_all", "reduce_any", "reduce_sum")
    ]
    for dtype in "i8", "f8":
        attrs = {"in_dtype": np.dtype("f4"), "out_dtype": np.dtype(dtype)}
        cases.append(Op("reduce_sum", {"X": make.uniform(0, 9, 4, 5)}, attrs))
    check_ops(cases)


def test_norms():
    make = Samples()
    x = make.normal(3, 4, 19)
    cases = [Op(op, {"X": x}, grad=["X"]) for op in ("mean", "squared_l2_norm", "l1_norm")]
    for order, axis in itertools.product([0.0, 1.0, 2.0, 1.5, np.inf, -np.inf], [1, -1]):
        cases.append(
            Op(
                "p_norm",
                {"X": x},
                {"porder": order, "axis": axis, "keepdim": axis == 1},
                grad=["X"],
            )
        )
    cases.append(Op("p_norm", {"X": x}, {"asvector": True}, grad=["X"]))
    cases += [
        Op("norm", {"X": x}, {"axis": axis}, ["Out", "Norm"], grad=["X"]) for axis in (0, 1, -1)
    ]
    for attrs in {}, {"axis": [0, -1], "keepdim": True}, {"reduce_all": True}:
        cases.append(Op("logsumexp", {"X": x * 50}, attrs, grad=["X"]))
    check_ops(cases)


def test_scans():
    make = Samples()
    x = make.normal(3, 4, 5)
    cases = [
        Op(
            "cumsum",
            {"X": x},
            {"axis": axis, "exclusive": exclusive, "reverse": reverse},
            grad=["X"],
        )
        for axis, exclusive, reverse in itertools.product([0, 1, -1], [False, True], [False, True])
    ]
    cases.append(Op("cumsum", {"X": x}, {"flatten": True}))
    for dtype in "i4", "i8", "f8":
        y = make.integers(-3, 4, 3, 4, dtype=dtype)
        cases += [Op("cumsum", {"X": y}), Op("cumprod", {"X": y}, {"dim": 0})]
    check_ops(cases)


def test_running_extremes_and_logarithms():
    make = Samples()
    ties = make.integers(0, 4, 3, 9, dtype="f4")
    holed = np.float32([1, np.nan, 2, np.nan, 0])
    cases = []
    for op, axis in itertools.product(["cummax", "cummin"], [0, -1]):
        cases.append(Op(op, {"x": ties}, {"axis": axis}, ["out", "indices"], grad=["x"]))
        cases += [
            Op(op, {"x": x}, {"axis": axis, "dtype": 2}, ["out", "indices"])
            for x in (holed, np.int64(ties))
        ]
    x = make.normal(3, 9) * 200  # No one shift serves a whole row.
    for axis, reverse in itertools.product([0, -1], [False, True]):
        cases.append(Op("logcumsumexp", {"X": x}, {"axis": axis, "reverse": reverse}))
    cases.append(Op("logcumsumexp", {"X": x}, {"flatten": True}))
    # Paddle starts from the lowest finite number.
    truth = {"Out.out0": np.append(np.float32(-np.inf), np.logaddexp.accumulate(x[0, :-1]))}
    cases.append(Op("logcumsumexp", {"X": x[0]}, {"exclusive": True}, truth=truth))
    check_ops(cases)


def test_places_of_extremes():
    make = Samples()
    cases = []
    for op, dtype in itertools.product(["arg_max", "arg_min"], ["f4", "f8", "i4", "u1"]):
        x = make.integers(0, 5, 3, 4, 37, dtype=dtype)
        for attrs in (
            {"axis": 1, "keepdims": True},
            {"axis": -1, "dtype": 2},
            {"axis": 0, "flatten": True},
        ):
            cases.append(Op(op, {"X": x}, attrs))
    for keep, flatten in itertools.product([False, True], repeat=2):
        attrs = {"axis": 0, "keepdims": keep, "flatten": flatten}
        cases.append(Op("arg_max", {"X": make.normal()}, attrs))
    check_ops(cases)


def test_what_paddle_2_lacks_or_leaves_to_chance():
    x = Samples().normal(4, 37) + 100
    holed = x.copy()
    holed[1, 3] = holed[2, 36] = np.nan
    builder = Builder()
    builder.input("x", x)
    builder.input("holed", holed)
    builder.input("empty", x[:, :0])
    want = {
        "var": x.var(1, ddof=1),
        "max": holed.max(1),
        "min": holed.min(0),
        "sum": np.zeros(4, "f4"),
    }
    for name, array in want.items():
        builder.variable(name, array)
    builder.op("var", {"x": "x"}, {"out": "var"}, axis=[1])
    builder.op("reduce_max", {"X": "holed"}, {"Out": "max"}, dim=[1])
    builder.op("reduce_min", {"X": "holed"}, {"Out": "min"}, dim=[0])
    builder.op("reduce_sum", {"X": "empty"}, {"Out": "sum"}, dim=[1])
    for name in want:
        builder.fetch(name)
    for got in results_on_each_device(builder):
        for name, array in want.items():
            np.testing.assert_allclose(got[name], array, rtol=1e-4)
