"""Small ops of linear algebra, against stock Paddle. test_gradients.py has their gradients."""

import itertools

import numpy as np

from support.op_check import Op, check_ops
from support.samples import Samples


def test_products():
    make = Samples()
    normal = make.normal
    cases = [Op("mv", {"X": normal(3, 4), "Vec": normal(4)})]
    for shape in [5], [2, 5]:
        for draw in normal, make.complex:
            cases.append(Op("dot", {"X": draw(*shape), "Y": draw(*shape)}, grad=["X", "Y"]))
    for x, y in ([2, 3], [3, 2]), ([3], [2, 2, 2]), ([2, 1, 2], [3]), ([], [2]):
        cases.append(Op("kron", {"X": normal(*x), "Y": normal(*y)}))
    cases.append(Op("kron", {"X": make.integers(-9, 9, 2, 2), "Y": make.integers(-9, 9, 3)}))
    for first, last in itertools.product([[3], [2, 3]], [[2], [2, 5]]):
        chain = [normal(*first), normal(3, 4), normal(4, 7), normal(7, 2), normal(*last)]
        cases.append(Op("multi_dot", {"X": chain}))
    for attrs in {}, {"dim": -1}, {"dim": 1}:
        cases.append(Op("cross", {"X": normal(2, 3, 3), "Y": normal(2, 3, 3)}, attrs))
    operands = {"X": normal(2, 3), "Y": normal(2, 4), "Weight": normal(5, 3, 4)}
    cases += [
        Op("bilinear_tensor_product", operands | more) for more in ({}, {"Bias": normal(1, 5)})
    ]
    check_ops(cases)


def test_powers_and_traces():
    make = Samples()
    x = make.normal(2, 3, 3) / 4 + np.eye(3, dtype="f4")
    cases = [Op("matrix_power", {"X": x}, {"n": n}) for n in (0, 1, 2, 5, 6, -1, -3)]
    for offset, axes in itertools.product([0, 1, -2, 7], [(0, 1), (-1, 0), (1, 2)]):
        attrs = {"offset": offset, "axis1": axes[0], "axis2": axes[1]}
        x = make.normal(3, 4, 5)
        # Paddle's is wrong if axis1 comes after axis2.
        truth = {"Out.out0": np.trace(x, offset, *axes)} if axes == (-1, 0) and offset != 7 else {}
        cases.append(Op("trace", {"Input": x}, attrs, truth=truth))
    cases.append(Op("trace", {"Input": make.integers(-9, 9, 3, 3, dtype="i4")}))
    check_ops(cases)


def test_norms_and_maxout():
    make = Samples()
    x = make.normal(2, 6, 3, 4)
    cases = [
        Op("dist", {"X": x, "Y": make.normal(3, 1)}, {"p": p})
        for p in (0.0, 1.0, 2.0, 2.5, np.inf, -np.inf)
    ]
    cases += [
        Op("renorm", {"X": x}, {"p": p, "axis": axis, "max_norm": limit})
        for p, axis, limit in ((2.0, 1, 5.0), (1.0, 3, 28.0), (3.0, 0, 0.5))
    ]
    cases += [
        Op("maxout", {"X": np.round(x)}, {"groups": groups, "axis": axis}, grad=["X"])
        for groups, axis in ((2, 1), (3, 1), (2, 3), (4, -1))
    ]
    check_ops(cases)
