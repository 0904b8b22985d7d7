"""Order statistics, and ops that put elements into groups, against stock Paddle."""

import itertools

import numpy as np

from support.op_check import Op, check_ops
from support.samples import Samples


def test_order_statistics():
    make = Samples()
    x, few = make.normal(3, 4, 5), make.integers(0, 3, 4, 6, 9, dtype="f4")
    holed = np.where(make.normal(3, 4, 5) > 0.7, np.nan, x)
    holed[0, 0] = np.nan
    pair = ["Out", "Indices"]
    cases = [Op(op, {"X": make.normal()}, {}, pair) for op in ("kthvalue", "mode")]
    for axis, keep in itertools.product([0, 1, -1], [False, True]):
        attrs = {"axis": axis, "keepdim": keep}
        cases.append(Op("kthvalue", {"X": x}, attrs | {"k": 2}, pair, grad=["X"]))
        cases.append(Op("mode", {"X": few}, attrs, pair, grad=["X"]))
    for operand, axes, keep in itertools.product(
        [x, holed, np.int32(x * 9)], [[], [1], [-1], [2, 0]], [False, True]
    ):
        attrs = {"axis": axes, "keepdim": keep}
        # Paddle leaves most of the second result uninitialised.
        cases.append(
            Op("nanmedian", {"X": operand}, attrs, ["Out", "MedianIndex"], ignore=["MedianIndex"])
        )
    check_ops(cases)


def test_equal_slices():
    make = Samples()
    x = make.integers(0, 2, 9, 2, 7)
    x[2], x[:, :, 4] = x[1], x[:, :, 3]
    attrs = {"return_inverse": True, "return_counts": True, "dtype": 2}
    cases = [
        Op(
            "unique_with_counts",
            {"X": make.integers(0, 6, 20)},
            {"dtype": 3},
            ["Out", "Index", "Count"],
        )
    ]
    for axes in [], [0], [1], [2]:
        outputs = ["Out", "Index", "Counts"]
        cases.append(Op("unique_consecutive", {"X": x}, attrs | {"axis": axes}, outputs))
        more = {"axis": axes, "is_sorted": True, "return_index": True}
        cases.append(Op("unique", {"X": np.float32(x)}, attrs | more, [*outputs, "Indices"]))
    check_ops(cases)


def test_counts():
    make = Samples()
    ids = make.integers(0, 7, 30, dtype="i4")
    cases = [Op("bincount", {"X": ids}, {"minlength": least}) for least in (0, 12)]
    cases += [Op("bincount", {"X": ids, "Weights": w}) for w in (make.normal(30), ids)]
    for x in make.normal(5, 40) * 3, ids, np.float32([2, 2]), np.arange(31, dtype="f4") / 10:
        for attrs in {}, {"bins": 7}, {"bins": 10, "min": 1, "max": 3}:
            cases.append(Op("histogram", {"X": x}, attrs))
    check_ops(cases)


def test_segments():
    operands = {
        "X": Samples().integers(-3, 0, 6, 4, dtype="f4"),
        "SegmentIds": np.int32([1, 1, 1, 3, 4, 4]),
    }
    check_ops(
        Op("segment_pool", operands, {"pooltype": kind}, ["Out", "SummedIds"], grad=["X"])
        for kind in ("SUM", "MEAN", "MAX", "MIN")
    )
