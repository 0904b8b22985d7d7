"""Ops on corresponding elements of several tensors, against stock Paddle."""

import numpy as np
import pytest

from support.builder import Builder
from support.cli import refusal
from support.op_check import Lod, Op, Rows, check_ops
from support.samples import SPECIAL, Samples

DIFFERENTIABLE = [
    f"elementwise_{name}" for name in "add sub mul div max min pow fmax fmin heaviside".split()
]
COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal".split()
LOGICAL = ["logical_and", "logical_or", "logical_xor"]


def test_seeded_broadcasts():
    make = Samples()
    cases = []
    for op in DIFFERENTIABLE * 5:
        shape = make.shape(int(make.integers(0, 5)))
        x = make.uniform(0.5, 2, *make.thinned(shape))
        y = make.uniform(0.5, 2, *make.thinned(shape)[int(make.integers(0, 3)) :])
        if make.random.random() < 0.3:
            x, y = y, x
        grad = [["X", "Y"], ["X"], ["Y"]][int(make.integers(0, 3))]
        cases.append(Op(op, {"X": x, "Y": y}, grad=grad))
    check_ops(cases)


def test_axis():
    make = Samples()
    x = make.normal(2, 3, 4, 5)
    cases = []
    for axis, shape in (0, [2]), (1, [3]), (1, [3, 4]), (1, [3, 1]), (2, [4, 5]), (0, [2, 1, 4]):
        y = make.normal(*shape)
        cases.append(Op("elementwise_mul", {"X": x, "Y": y}, {"axis": axis}, grad=["X", "Y"]))
        cases.append(Op("elementwise_sub", {"X": y, "Y": x}, {"axis": axis}, grad=["X", "Y"]))
    check_ops(cases)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_tiles(threads):
    make = Samples()
    pairs = [
        ([300, 257], [257]),
        ([300, 257], [300, 1]),
        ([3, 20011], [20011]),
        ([3, 20011], [3, 1]),
        ([5, 67, 211], [67, 1]),
        ([5, 67, 211], [5, 1, 211]),
        ([70001], [70001]),
        ([70001], [1]),
    ]
    operands = [{"X": make.normal(*x) / 16, "Y": make.normal(*y)} for x, y in pairs]
    # Paddle adds up as many as 70,001 terms in f32.
    cases = [
        Op(op, xy, grad=["X", "Y"], atol=1e-3)
        for xy in operands
        for op in ("elementwise_add", "elementwise_mul")
    ]
    check_ops(cases, ["copies"], ["--threads", threads])


def test_nan_and_infinity():
    x, y = (grid.copy() for grid in np.meshgrid(SPECIAL[:15], SPECIAL[:15]))
    # Paddle's gradients of a power are NaN also where they are 0: see test_gradients.py.
    truths = {
        "elementwise_max": {"Out.out0": np.maximum(x, y)},
        "elementwise_min": {"Out.out0": np.minimum(x, y)},
    }
    cases = [
        Op(op, {"X": x, "Y": y}, grad=["X", "Y"], truth=truths.get(op, {}))
        for op in DIFFERENTIABLE
        if "pow" not in op
    ]
    others = [*COMPARISONS, *LOGICAL, "elementwise_mod", "elementwise_floordiv", "elementwise_pow"]
    cases += [Op(op, {"X": x, "Y": y}) for op in others]
    for nan in False, True:  # For Paddle, every number is close to infinity.
        truth = {"Out.out0": np.isclose(x, y, equal_nan=nan)}
        cases.append(Op("isclose", {"Input": x, "Other": y}, {"equal_nan": nan}, truth=truth))
    cases.append(Op("where", {"Condition": x > 0, "X": x, "Y": y}, grad=["X", "Y"]))
    check_ops(cases, ["inputs"])


@pytest.mark.parametrize("dtype", ["i4", "i8", "f8"])
def test_other_element_types(dtype):
    make = Samples()
    x = make.integers(-9, 9, 6, 7, dtype=dtype)
    y = np.array([1, -1, 2, -3, 4, 7, -7], dtype)
    ops = [
        *DIFFERENTIABLE,
        *COMPARISONS,
        *LOGICAL,
        "elementwise_mod",
        "elementwise_floordiv",
        "grad_add",
    ]
    if dtype != "f8":
        ops += ["bitwise_and", "bitwise_or", "bitwise_xor"]
    check_ops(Op(op, {"X": x, "Y": np.abs(y) if op.endswith("pow") else y}) for op in ops)


def test_booleans():
    x, y = np.array([[True], [False]]), np.array([True, False])
    check_ops(
        Op(op, {"X": x, "Y": y})
        for op in [*LOGICAL, "equal", "bitwise_and", "bitwise_xor", "elementwise_mul"]
    )


def test_integer_division_by_zero_is_refused(tmp_path):
    builder = Builder()
    x = builder.input("x", np.array([1, 0]))
    builder.op(
        "elementwise_mod", {"X": x, "Y": x}, {"Out": builder.variable("y", np.array([1, 0]))}
    )
    builder.fetch("y")
    assert "division by zero" in refusal(
        "run", builder.save(tmp_path), "--input", tmp_path / "inputs.npz"
    )


def test_other_ops():
    make = Samples()
    x, y = make.normal(4, 19), make.normal(4, 19)
    check_ops(
        [
            Op("atan2", {"X1": x, "X2": y}, grad=["X1", "X2"]),
            Op("minus", {"X": x, "Y": y}, grad=["X", "Y"]),
            Op("lerp", {"X": x, "Y": y[0], "Weight": y[:, :1].copy()}, grad=["X", "Y"]),
            Op("where", {"Condition": x > y, "X": np.int64(x * 9), "Y": np.int64(y * 9)}),
            Op("elementwise_add", {"X": Lod(x, [[0, 1, 4]]), "Y": y}),
            Op("elementwise_mul", {"X": Rows(x, [3, 1, 3, 0], 5), "Y": np.float32([2])}),
            *(
                Op("allclose", {"Input": x, "Other": x + 0.01}, {"atol": atol})
                for atol in ("0.1", "0.001")
            ),
            *(Op("equal_all", {"X": x, "Y": other}) for other in (x, y, x[:2])),
        ]
    )


def test_sum():
    make = Samples()
    dense = [make.normal(6, 19) for _ in range(40)]
    sparse = [Rows(make.normal(len(ids), 19), ids, 6) for ids in ([4, 1], [5, 0], [1, 1, 3])]
    lists = [
        dense[:1],
        dense[:2],
        dense,
        [dense[0], np.zeros(0, "f4"), dense[1]],
        [np.int64([1, 2])] * 3,
    ]
    lists += [sparse, sparse[:2], [sparse[2], dense[0], sparse[0]]]
    check_ops(Op("sum", {"X": terms}) for terms in lists)


def test_paddles_fused_activations():
    make = Samples()
    operands = {"X": make.normal(3, 19), "Y": make.normal(19)}
    outputs = ["Out", "IntermediateOut"]
    cases = []
    for unary, binary in (
        ("relu", "add"),
        ("scale", "add"),
        ("tanh", "add"),
        ("sigmoid", "mul"),
        ("gelu", "add"),
    ):
        orders = [[unary, f"elementwise_{binary}"], [f"elementwise_{binary}", unary]]
        for functors in {"tanh": orders[:1], "gelu": orders[:1], "sigmoid": orders[1:]}.get(
            unary, orders
        ):
            attrs = {"functor_list": functors, "scale": 0.5, "save_intermediate_out": True}
            cases.append(Op("fused_elemwise_activation", operands, attrs, outputs))
    attrs = {"functor_list": ["relu", "elementwise_add"], "save_intermediate_out": True}
    cases.append(Op("fused_elemwise_add_activation", operands, attrs, outputs, grad=["X", "Y"]))
    check_ops(cases)
