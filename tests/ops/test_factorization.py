"""Solvers and factorisations, against stock Paddle or by the properties that define them."""

import itertools

import numpy as np
import pytest

from support.builder import Builder
from support.cli import refusal
from support.op_check import Op, check_ops, paddle_results, results_on_each_device
from support.samples import Samples

FLAGS = [False, True]
SHAPES = [(4, 4), (2, 5, 3), (2, 1, 3, 5), (1, 1), (40, 33)]


def turned(x):
    return np.swapaxes(x, -1, -2)


def regular(make, *batch, size=4, dtype="f4"):
    return make.normal(*batch, size, size, dtype=dtype) + 4 * np.eye(size, dtype=dtype)


def program_of(calls):
    """Each call is an op, its operands, its attributes and its output slots."""
    builder = Builder()
    for i, (kind, operands, attrs, slots) in enumerate(calls):
        inputs = {slot: builder.input(f"{slot}.in{i}", x, True) for slot, x in operands.items()}
        like = next(iter(operands.values()))
        outputs = {slot: builder.variable(f"{slot}.{i}", like, True) for slot in slots}
        builder.op(kind, inputs, outputs, **attrs)
        for name in outputs.values():
            builder.fetch(name)
    return builder


def results_of(calls):
    for got in results_on_each_device(program_of(calls)):
        for i, call in enumerate(calls):
            yield call, [got[f"{slot}.{i}"] for slot in call[3]]


def assert_near(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def assert_orthonormal(columns):
    products = turned(columns) @ columns
    assert_near(products, np.broadcast_to(np.eye(columns.shape[-1]), products.shape))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_solvers(dtype):
    make = Samples()
    both = ["X", "Y"]
    cases = [
        Op(
            "solve",
            {"X": regular(make, *x, dtype=dtype), "Y": make.normal(*y, dtype=dtype)},
            grad=both,
        )
        for x, y in [
            ((), (4, 2)),
            ((), (4,)),
            ((3,), (3, 4)),
            ((3,), (4, 2)),
            ((2, 1), (2, 3, 4, 1)),
        ]
    ]
    x, y = regular(make, 2, 1, dtype=dtype), make.normal(3, 4, 2, dtype=dtype)
    for upper, transpose, unit in itertools.product(FLAGS, repeat=3):
        attrs = {"upper": upper, "transpose": transpose, "unitriangular": unit}
        # Paddle's gradient is wrong for these; test_gradients.py has the true one.
        wrong = transpose or (unit and not upper)
        cases.append(Op("triangular_solve", {"X": x, "Y": y}, attrs, grad=[] if wrong else both))
    for upper in FLAGS:
        factor = np.triu(x) if upper else np.tril(x)
        cases.append(Op("cholesky_solve", {"X": y, "Y": factor}, {"upper": upper}, grad=both))
        cases.append(Op("cholesky", {"X": x @ turned(x)}, {"upper": upper}, grad=["X"]))
    for matrices in x[0, 0], x[..., ::-1, :].copy(), x[..., [1, 0, 2, 3], :].copy():
        cases += [
            Op(kind, {"Input": matrices / 4}, grad=["Input"])
            for kind in ("determinant", "slogdeterminant")
        ]
        cases.append(Op("inverse", {"Input": matrices}, {}, ["Output"], ["Input"]))
    check_ops(cases)


def test_lu():
    cases = []
    for shape in SHAPES:
        x = Samples().normal(*shape, dtype="f8")
        cases.append(Op("lu", {"X": x}, {}, ["Out", "Pivots", "Infos"]))
        packed = paddle_results(cases[-1])
        operands = {"X": packed["Out.out0"], "Pivots": packed["Pivots.out0"]}
        cases.append(Op("lu_unpack", operands, {}, ["Pmat", "L", "U"]))
    singular = np.float32([[1, 2, 3], [2, 4, 6], [0, 0, 1]])
    check_ops([*cases, Op("lu", {"X": singular}, {}, ["Out", "Pivots", "Infos"])])


def test_eigenvalues_and_ranks():
    make = Samples()
    x = make.normal(2, 4, 4)
    outputs = ["Eigenvalues", "Eigenvectors"]
    cases = [
        Op(kind, {"X": x}, {"UPLO": side}, outputs, ignore=outputs[1:])
        for side in "LU"
        for kind in ("eigh", "eigvalsh")
    ]
    cases.append(Op("eigvalsh", {"X": x[0] + x[0].T}, {}, outputs, ["X"], ignore=outputs[1:]))
    low = make.integers(-3, 4, 3, 5, 2, dtype="f4") @ make.integers(-3, 4, 3, 2, 4, dtype="f4")
    cases += [
        Op("matrix_rank", {"X": low}),
        Op("matrix_rank", {"X": x[0]}),
        Op("matrix_rank", {"X": low @ turned(low)}, {"hermitian": True}),
        Op("matrix_rank", {"X": x}, {"use_default_tol": False, "tol": 1.0}),
        Op("matrix_rank", {"X": x, "TolTensor": np.float32([0.1, 2])}, {"use_default_tol": False}),
    ]
    check_ops(cases)


def test_factors_multiply_to_their_matrix():
    """Their vectors are unique only up to their signs."""
    calls = []
    for shape in [*SHAPES, (2, 0, 3), (3, 0), (0, 2, 2)]:
        x = Samples().normal(*shape)
        calls += [("qr", {"X": x}, {"mode": mode}, "QR") for mode in ("reduced", "complete")]
        calls += [("svd", {"X": x}, {"full_matrices": full}, ["U", "S", "VH"]) for full in FLAGS]
        calls.append(("eigh", {"X": x @ turned(x)}, {}, ["Eigenvectors", "Eigenvalues"]))
    for (kind, operands, attrs, _), (left, *rest) in results_of(calls):
        x = operands["X"]
        least = min(x.shape[-2:])
        complete = attrs.get("mode") == "complete" or attrs.get("full_matrices")
        assert left.shape[-1] == (x.shape[-2] if complete else least)
        assert_orthonormal(left)
        if kind == "qr":
            assert np.array_equal(rest[0], np.triu(rest[0]))
            assert_near(left @ rest[0], x)
            continue
        values, right = rest[0], rest[1] if kind == "svd" else turned(left)
        assert_orthonormal(turned(right))
        assert (np.diff(values if kind == "eigh" else -values) >= 0).all()
        assert_near(left[..., :least] * values[..., None, :] @ right[..., :least, :], x)


def test_odd_matrices():
    x = Samples().normal(5, 3)
    calls = [
        ("qr", {"X": x}, {"mode": "r"}, "R"),
        ("svd", {"X": x * np.nan}, {}, "S"),
        ("determinant", {"Input": np.zeros((2, 0, 0), "f4")}, {}, ["Out"]),
        ("slogdeterminant", {"Input": np.ones((2, 2), "f4")}, {}, ["Out"]),
    ]
    wanted = [np.abs(np.linalg.qr(x, "r")), np.full(3, np.nan), np.ones(2), np.array([0, np.inf])]
    for (_, (got,)), want in zip(results_of(calls), itertools.cycle(wanted)):
        assert_near(np.abs(got), want)


@pytest.mark.parametrize(
    ("kind", "shapes", "message"),
    [
        ("solve", {"X": (2, 2), "Y": (2, 1)}, "matrix 0 is singular"),
        ("solve", {"X": (2, 2), "Y": (3, 1)}, "does not fit X"),
        ("triangular_solve", {"X": (2, 2), "Y": (2,)}, "does not fit X"),
        ("cholesky", {"X": (2, 2)}, "matrix 0 is not positive definite"),
        ("determinant", {"Input": (2, 3)}, "must hold square matrices"),
    ],
)
def test_refusals(tmp_path, kind, shapes, message):
    operands = {slot: np.ones(shape, "f4") for slot, shape in shapes.items()}
    model = program_of([(kind, operands, {}, ["Out"])]).save(tmp_path)
    assert message in refusal("run", model, "--input", tmp_path / "inputs.npz")
