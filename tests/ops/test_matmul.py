"""Matrix products and their gradients, against stock Paddle."""

import itertools

import numpy as np
import pytest

from support.op_check import Op, check_ops

BOTH = ["X", "Y"]
FLIPS = list(itertools.product([False, True], repeat=2))


@pytest.fixture
def normal():
    random = np.random.default_rng(1)
    return lambda *shape, dtype=np.float32: random.standard_normal(shape).astype(dtype)


def operands(normal, x_batch, y_batch, flip_x, flip_y, dtype=np.float32):
    return {
        "X": normal(*x_batch, *((7, 5) if flip_x else (5, 7)), dtype=dtype),
        "Y": normal(*y_batch, *((19, 7) if flip_y else (7, 19)), dtype=dtype),
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matmul_v2_batches(normal, dtype):
    batches = [
        ((), ()),
        ((2, 3), ()),
        ((), (3,)),
        ((2, 3), (2, 3)),
        ((2, 1), (1, 3)),
        ((1,), (1, 1)),
    ]
    check_ops(
        Op(
            "matmul_v2",
            operands(normal, *pair, x, y, dtype),
            {"trans_x": x, "trans_y": y},
            grad=BOTH,
        )
        for pair in batches
        for x, y in FLIPS
    )


@pytest.mark.parametrize("op_type", ["matmul_v2", "matmul"])
def test_vectors(normal, op_type):
    shapes = [((6,), (6,)), ((6,), (6, 4)), ((4, 6), (6,)), ((6,), (2, 6, 4)), ((2, 4, 6), (6,))]
    check_ops(Op(op_type, {"X": normal(*x), "Y": normal(*y)}, grad=BOTH) for x, y in shapes)


def test_old_matmul(normal):
    check_ops(
        Op(
            "matmul",
            operands(normal, *pair, x, y),
            {"transpose_X": x, "transpose_Y": y, "alpha": alpha},
            grad=BOTH,
        )
        for pair, alpha in [(((), ()), 1.0), (((3,), ()), 0.25), (((2, 3), (2, 3)), -2.0)]
        for x, y in FLIPS
    )


def test_mul_bmm_and_integers(normal):
    whole = {"X": np.arange(-6, 6).reshape(3, 4), "Y": np.arange(8).reshape(4, 2)}
    flattened = {"x_num_col_dims": 2, "y_num_col_dims": 2}
    check_ops(
        [
            Op("mul", {"X": normal(3, 2, 4), "Y": normal(8, 5)}, grad=BOTH),
            Op("mul", {"X": normal(3, 2, 6), "Y": normal(2, 3, 5, 2)}, flattened, grad=["Y"]),
            Op("bmm", operands(normal, (3,), (3,), False, False), grad=BOTH),
            Op("matmul_v2", whole),
            Op("matmul_v2", {slot: x.astype(np.int32) for slot, x in whole.items()}),
        ]
    )


def test_fc_over_tile_edges(normal):
    """Every height and width of a tile, and depths and heights that take several blocks."""
    sizes = [(m, n, 9) for m in (1, 2, 3, 4, 5, 6, 7, 8, 13) for n in (1, 16, 20, 47, 64, 65, 150)]
    sizes += [(50, 70, 800), (300, 33, 1600)]
    cases = (
        Op(
            "fc",
            {"Input": normal(m, k), "W": normal(k, n) / k**0.5, "Bias": normal(n)},
            {"activation_type": ["", "relu"][m % 2]},
        )
        for m, n, k in sizes
    )
    check_ops(cases, ["weights"])


def test_large_product_in_blocks(normal):
    case = Op("matmul_v2", {"X": normal(130, 800), "Y": normal(800, 530) / 28})
    check_ops([case], ["inputs"], ["--threads", 2])


def test_fc_attributes(normal):
    wide = {"Input": normal(2, 6), "W": normal(6, 4), "Bias": normal(4)}
    check_ops(
        [
            Op("fc", {"Input": normal(2, 3, 5), "W": normal(5, 4)}, {"in_num_col_dims": 2}),
            Op("fc", {"Input": normal(2, 3, 5), "W": normal(15, 4), "Bias": normal(1, 4)}),
            Op("fc", {"Input": normal(2, 5), "W": normal(9, 8)}, {"padding_weights": True}),
            Op(
                "fc",
                {s: x.astype(np.float64) for s, x in wide.items()},
                {"activation_type": "relu"},
            ),
        ]
    )


def test_nan_and_infinity(normal):
    x, y = normal(5, 7), normal(7, 19)
    x[0, 0], x[2, 3], y[6, 18] = np.nan, np.inf, -np.inf
    check_ops([Op("matmul_v2", {"X": x, "Y": y})])


def test_einsum(normal):
    lengths = {"b": 2, "i": 3, "j": 4, "k": 5, "h": 6}
    equations = "ij,jk->ik bihj,bkhj->bhik i,j->ji ij,ij-> bij,j->ib ij,k->ik ij->ji bij->j ii->i"
    forms = [
        (
            equation,
            [[lengths[label] for label in term] for term in equation.split("->")[0].split(",")],
        )
        for equation in equations.split()
    ]
    forms += [
        ("...ij,...jk->...ik", [[2, 6, 3, 4], [2, 6, 4, 5]]),
        ("ii,ik->ik", [[3, 3], [3, 2]]),
    ]
    check_ops(
        Op(
            "einsum",
            {"Operands": [normal(*shape).astype(dtype) for shape in shapes]},
            {"equation": equation},
            {"Out": 1, "InnerCache": len(shapes), "XShape": len(shapes)},
            grad=["Operands"],
            ignore=["InnerCache"],
        )
        for equation, shapes in forms
        for dtype in (np.float32, np.float64)
    )
