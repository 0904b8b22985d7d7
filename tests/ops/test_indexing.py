"""Ops that pick, place or order elements by data."""

import numpy as np
import pytest

from support.builder import Builder
from support.cli import refusal
from support.op_check import Lod, Op, Rows, check_ops

random = np.random.default_rng(3)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def below(bound, *shape):
    return random.integers(0, bound, shape).astype(random.choice([np.int32, np.int64]))


def test_gathers():
    x = normal(4, 3, 5)
    cases = []
    for axis in range(3):
        cases += [
            Op("gather", {"X": x, "Index": below(3, 6)}, {"axis": axis}),
            Op("gather", {"X": x, "Index": below(3)}, {"axis": axis}),
            Op("index_select", {"X": x, "Index": below(3, 4)}, {"dim": axis - 3}, grad=["X"]),
            Op("gather_nd", {"X": x, "Index": below(3, 2, 4, axis + 1)}, grad=["X"]),
        ]
        operands = {
            "Input": x,
            "Index": below(3, *[7 if i == axis else x.shape[i] for i in range(3)]),
        }
        cases.append(Op("take_along_axis", operands, {"Axis": axis}, ["Result"], grad=["Input"]))
    cases += [
        Op("gather", {"X": x, "Index": below(4, 2, 1)}, grad=["X"]),
        Op("gather", {"X": below(9, 2, 3), "Index": below(3, 4), "Axis": np.array([1])}),
        Op("index_sample", {"X": normal(3, 5), "Index": below(5, 3, 7)}, grad=["X"]),
        Op("masked_select", {"X": x, "Mask": x > 0}, {}, ["Y"], grad=["X"]),
        Op("where_index", {"Condition": x > 1}),
        Op("where_index", {"Condition": x > 9}),
        Op("where_index", {"Condition": np.array([0, np.nan, 0.5, -0.0], np.float32)}),
    ]
    check_ops(cases)


def test_scatters():
    x = normal(5, 3)
    both = ["X", "Updates"]
    cases = [
        Op(
            "scatter",
            {"X": x, "Ids": below(5, 7), "Updates": normal(7, 3)},
            {"overwrite": o},
            grad=["X"] if o else both,  # Paddle gives a gradient to updates that are overwritten.
        )
        for o in (False, True)
    ]
    cases += [
        Op("scatter_nd_add", {"X": x, "Index": below(5, 7, 1), "Updates": normal(7, 3)}, grad=both),
        Op(
            "scatter_nd_add",
            {"X": x, "Index": below(3, 2, 4, 2), "Updates": normal(2, 4)},
            grad=both,
        ),
    ]
    operands = {"X": x, "Index": below(3, 4), "AddValue": normal(5, 4)}
    cases.append(Op("index_add", operands, {"axis": 1}, grad=["X", "AddValue"]))
    operands = {"Input": x, "Index": below(5, 4, 3), "Value": normal(4, 3)}
    for how, own in ("assign", True), ("add", True), ("add", False):
        attrs = {"Axis": 0, "Reduce": how, "Include_self": own}
        cases.append(Op("put_along_axis", operands, attrs, ["Result"], grad=["Input", "Value"]))
    check_ops(cases)


def test_index_put():
    x, rows = normal(4, 3, 2), np.array([3, 0, -2])
    forms = [
        ([rows], normal(3, 3, 2)),
        ([rows.astype(np.int32)], normal(2)),
        ([rows.reshape(3, 1), np.array([2, 0])], normal(3, 1, 2)),
        ([rows, np.array([1]), np.array([0, 1, 1])], normal(1)),
        ([x > 0], normal(1)),
        ([np.array([True, False, False, True])], normal(2, 3, 2)),
    ]
    cases = [
        Op(
            "index_put",
            {"x": x, "indices": indices, "value": value},
            {"accumulate": accumulate},
            ["out"],
            grad=["x", "value"],
        )
        for indices, value in forms
        for accumulate in (False, True)
    ]
    for indices in [x > 9], [np.array([1, 1])]:
        operands = {"x": below(9, 4, 3, 2), "indices": indices, "value": below(9, 1)}
        cases.append(Op("index_put", operands, {"accumulate": True}, ["out"]))
    check_ops(cases)


def test_embeddings():
    table = normal(6, 4)
    ids = random.integers(0, 6, (5, 3))
    cases = [
        Op(
            name,
            {"W": table, "Ids": given},
            {"padding_idx": padding, "is_sparse": sparse},
            grad=["W"],
        )
        for name, given in [("lookup_table_v2", ids), ("lookup_table", ids[..., None])]
        for padding in (-1, 2)
        for sparse in (False, True)
        if padding < 0 or not sparse  # See test_differences.py.
    ]
    rows = Rows(normal(4, 2), [5, 1, 5, 3], 7)
    cases += [
        Op("lookup_table_v2", {"W": table, "Ids": ids.astype(np.int32)}),
        Op("lookup_table", {"W": table, "Ids": Lod(random.integers(0, 6, (6, 1)), [[0, 2, 6]])}),
        Op("merge_selected_rows", {"X": rows}),
        Op("get_tensor_from_selected_rows", {"X": rows}),
    ]
    check_ops(cases)


def test_ranking():
    x = normal(3, 40, 4)
    special = np.array([[1, np.nan, -np.inf, 0, np.inf, -2]], np.float32)
    pair = ("Out", "Indices")
    cases = [Op("top_k", {"X": x}, {"k": 2}, pair, grad=["X"])]
    for flag in (False, True):
        for axis in (0, 1, -1):
            cases.append(
                Op("top_k_v2", {"X": x}, {"k": 3, "axis": axis, "largest": flag}, pair, grad=["X"])
            )
            cases.append(
                Op("argsort", {"X": x}, {"axis": axis, "descending": flag}, pair, grad=["X"])
            )
        for other in (special, random.permutation(9) - 4, x.astype(np.float64)):
            cases.append(Op("argsort", {"X": other}, {"descending": flag}, pair))
            operands = {"X": other, "K": np.array([4], np.int32)}
            cases.append(Op("top_k_v2", operands, {"largest": flag}, pair))
        for steps in (np.sort(below(9, 6)), np.sort(below(9, 2, 6))):
            operands = {"SortedSequence": steps, "Values": below(9, 2, 5).astype(steps.dtype)}
            cases.append(Op("searchsorted", operands, {"right": flag, "out_int32": flag}))
    check_ops(cases)


def test_unique():
    wanted = dict.fromkeys(("return_index", "return_inverse", "return_counts", "is_sorted"), True)
    outputs = ("Out", "Indices", "Index", "Counts")
    cases = [
        Op("unique", {"X": below(2, 7, 2)}, wanted | {"axis": axes}, outputs)
        for axes in ([], [0], [1])
    ]
    x = below(5, 12).astype(np.float32)
    for operand, flag in (x, False), (np.array(3), False), (np.array(3), True):
        attrs = {"dtype": np.int32, "is_sorted": flag, "return_inverse": True}
        cases.append(Op("unique", {"X": operand}, attrs, outputs if flag else ("Out", "Index")))
    check_ops(cases)


def test_inverse():
    check_ops(
        Op("inverse", {"Input": x}, {}, ["Output"], grad=["Input"])
        for x in (normal(2, 4, 4).astype(np.float64), np.array([[0, 2], [4, 1]], np.float32))
    )


@pytest.mark.parametrize("index", [-7, 3, 2**40])
@pytest.mark.parametrize(
    ("op", "table", "slot"),
    [("gather", "X", "Index"), ("gather_nd", "X", "Index"), ("lookup_table_v2", "W", "Ids")],
)
def test_an_index_out_of_range_is_refused(tmp_path, op, table, slot, index):
    builder = Builder()
    operands = {
        table: builder.input("x", normal(3, 2)),
        slot: builder.input("i", np.array([index])),
    }
    builder.op(op, operands, {"Out": builder.variable("y", normal(1, 2), dynamic=True)})
    builder.fetch("y")
    message = refusal("run", builder.save(tmp_path), "--input", tmp_path / "inputs.npz")
    assert f"{op} at op 0" in message and f"index {index} is out of range" in message
