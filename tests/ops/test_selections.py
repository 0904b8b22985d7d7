"""Ops that pick diagonals, columns, windows and the neighbours in a graph."""

import itertools

import numpy as np
import pytest

from support.builder import Builder
from support.cli import refusal
from support.corpus import assert_close
from support.op_check import Lod, Op, check_ops, results_on_each_device

random = np.random.default_rng(14)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def i32(*values):
    return np.array(values, np.int32)


def one_op(op, operands, outputs, **attrs):
    """`outputs` has an array of the type of each."""
    builder = Builder()
    names = {slot: builder.input(slot, value, dynamic=True) for slot, value in operands.items()}
    results = {slot: builder.variable(f"y.{slot}", like, True) for slot, like in outputs.items()}
    builder.op(op, names, results, **attrs)
    for name in results.values():
        builder.fetch(name)
    return builder


def check_against(op, operands, expected, **attrs):
    """For an op that stock Paddle cannot run in a static graph, or gets wrong."""
    for got in results_on_each_device(one_op(op, operands, expected, **attrs)):
        for slot, want in expected.items():
            assert_close({slot: got[f"y.{slot}"]}, {slot: want}, 1e-6, 1e-6)


def test_crops():
    x, sizes = normal(4, 5, 3), {"shape": [2, 3, 3], "offsets": [1, 2, 0]}
    tensors = {"X": x, "Shape": i32(2, -1, 1), "Offsets": i32(2, 1, 2)}
    lists = {"X": x, "ShapeTensor": [i32(1)] * 3, "OffsetsTensor": [i32(2)] * 3}
    check_ops(
        [
            Op("crop", {"X": x}, sizes, grad=["X"]),
            Op("crop", {"X": x, "Y": normal(1, 2, 3), "Offsets": i32(3, 1, 0)}, grad=["X"]),
            Op("crop_tensor", {"X": x}, sizes, grad=["X"]),
            Op("crop_tensor", {"X": x}, sizes | {"shape": [-1, 2, -1]}, grad=["X"]),
            Op("crop_tensor", tensors, grad=["X"]),
            Op("crop_tensor", lists, {"shape": [-1] * 3, "offsets": [-1] * 3}, grad=["X"]),
        ]
    )


def test_diagonals():
    cases = []
    for offset in (-2, 0, 1):
        for a, b in (0, 1), (-1, 0), (1, 2):
            x, at = normal(3, 4, 5), {"offset": offset, "dim1": a, "dim2": b}
            axes = {"offset": offset, "axis1": a, "axis2": b}
            y = normal(*np.diagonal(x, offset, a, b).shape)
            cases += [
                Op("diagonal", {"Input": x}, axes, grad=["Input"]),
                Op("diag_embed", {"Input": normal(2, 3)}, at),
                Op("fill_diagonal_tensor", {"X": x, "Y": y}, at | {"dim1": a % 3}, grad=["X"]),
            ]
        for x in normal(4), normal(3, 4):
            cases.append(Op("diag_v2", {"X": x}, {"offset": offset}, grad=["X"]))
        for shape, wrap in itertools.product([(3, 3), (8, 3), (3, 5)], (False, True)):
            attrs = {"value": 2.5, "offset": offset, "wrap": wrap}
            cases.append(Op("fill_diagonal", {"X": normal(*shape)}, attrs, grad=["X"]))
    cases.append(Op("fill_diagonal", {"X": normal(3, 3, 3)}, {"wrap": True}, grad=["X"]))
    cases.append(Op("fill_diagonal", {"X": i32(1, 2, 3, 4).reshape(2, 2)}, {"value": 7.0}))
    check_ops(cases)


def test_fill_diagonal_fills_all_of_a_cube_without_wrap():
    x = normal(3, 3, 3)
    want = x.copy()
    np.fill_diagonal(want, 2)
    check_against("fill_diagonal", {"X": x}, {"Out": want}, value=2.0)


def test_indices_of_triangles():
    check_ops(
        Op(name, {}, {rows: n, columns: m, "offset": offset}, ["out"])
        for name, rows, columns in [
            ("tril_indices", "rows", "cols"),
            ("triu_indices", "row", "col"),
        ]
        for n, m in [(4, 4), (2, 5), (6, 3)]
        for offset in (-7, -1, 0, 2, 7)
    )


def test_small_ops():
    xs = [normal(4, 5) for _ in range(3)]
    bounds = {"Start": normal(1), "Stop": normal(1), "Base": np.float32([3])}
    shards = {"index_num": 20, "nshards": 3, "shard_id": 1, "ignore_value": -2}
    parts = [normal(2, 1, 3), normal(4, 1), normal(3)]
    cases = [
        Op("broadcast_tensors", {"X": parts}, {}, {"Out": 3}, grad=["X"]),
        Op("multiplex", {"X": xs, "Ids": i32(2, 0, 2, 1)[:, None]}, grad=["X"]),
        Op("shard_index", {"X": np.arange(20)[:, None]}, shards),
        Op("transfer_dtype", {"X": 9 * xs[0]}, {"in_dtype": np.float32, "out_dtype": np.int32}),
        *(Op("logspace", bounds | {"Num": i32(n)}, {"dtype": np.float32}) for n in (1, 2, 7)),
    ]
    for name, (start, length) in itertools.product(
        ("partial_concat", "partial_sum"), [(0, -1), (1, 2), (3, -1)]
    ):
        cases.append(Op(name, {"X": xs}, {"start_index": start, "length": length}, grad=["X"]))
    cases.append(Op("partial_concat", {"X": xs}, {"start_index": -2}, grad=["X"]))
    for layout, ratio in itertools.product(("NCHW", "NHWC"), (0.25, 0.2, 0.4)):
        attrs = {"seg_num": 3, "shift_ratio": ratio, "data_format": layout}
        cases.append(Op("temporal_shift", {"X": normal(6, 5, 2, 10)}, attrs, grad=["X"]))
    check_ops(cases)


def test_full_int_array():
    want = np.array([3, -1, 2**60 + 1])
    builder = one_op("full_int_array", {}, {"out": want}, value=want, dtype=np.int64)
    for got in results_on_each_device(builder):
        assert got["y.out"].tolist() == want.tolist()


def test_tensor_unfold():
    x, attrs = normal(2, 7, 3), {"axis": -2, "size": 3, "step": 2}
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, ::2]
    check_against("tensor_unfold", {"input": x}, {"out": windows}, **attrs)
    dy, dx = normal(*windows.shape), np.zeros_like(x)
    for i in range(3):
        dx[:, i : i + 5 : 2] += dy[..., i]
    check_against("tensor_unfold_grad", {"input": x, "out@GRAD": dy}, {"input@GRAD": dx}, **attrs)


def test_messages():
    x, sources, targets = normal(5, 2, 3), i32(0, 1, 2, 0, 4, 3), i32(1, 2, 1, 0, 1, 0)
    edges, results = {"X": x, "Src_index": sources, "Dst_index": targets}, ("Out", "Dst_count")
    cases = [Op("graph_send_recv", edges | {"Out_size": i32(3)}, {}, results, grad=["X"])]
    for how in "SUM", "MEAN", "MAX", "MIN":
        for size in 0, 7:
            attrs = {"reduce_op": how, "out_size": [size]}
            cases.append(Op("graph_send_recv", edges, attrs, results, grad=["X"]))
        for message, y in ("ADD", normal(6, 2, 3)), ("MUL", normal(6, 1, 3)):
            attrs = {"reduce_op": how, "message_op": message}
            cases.append(Op("graph_send_ue_recv", edges | {"Y": y}, attrs, results, ["X", "Y"]))
    for message, y in itertools.product(("ADD", "MUL"), (normal(5, 2, 3), normal(5, 2, 1))):
        operands = {"x": x, "y": y, "src_index": sources, "dst_index": targets}
        cases.append(Op("graph_send_uv", operands, {"message_op": message}, ["out"], ["x", "y"]))
    check_ops(cases)


REDUCTIONS = {"add": np.sum, "mul": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}


def test_reductions_of_put_along_axis():
    operands = {
        "Input": normal(3, 4),
        "Index": random.integers(0, 4, (3, 5)),
        "Value": normal(3, 5),
    }
    integers = {slot: (9 * value).astype(np.int64) for slot, value in operands.items()}
    cases = []
    for how, own in itertools.product(REDUCTIONS, (False, True)):
        attrs = {"Axis": 1, "Reduce": how, "Include_self": own}
        cases += [
            Op("put_along_axis", operands, attrs, ["Result"], grad=["Input", "Value"]),
            Op("put_along_axis", integers | {"Index": operands["Index"]}, attrs, ["Result"]),
        ]
    check_ops(cases)


def test_put_along_axis_takes_the_corner_of_a_larger_value():
    x, index, value = normal(3, 4), np.array([[3, 0], [1, 2]]), normal(3, 3)
    want = x.copy()
    np.put_along_axis(want[:2], index, value[:2, :2], 1)
    operands = {"Input": x, "Index": index, "Value": value}
    check_against("put_along_axis", operands, {"Result": want}, Axis=1)


def test_tokens():
    tokens, lengths = random.integers(0, 3, (4, 6)), np.array([6, 0, 3, 5])
    column = Lod(tokens.reshape(-1, 1), [[0, 5, 11, 12, 24]])
    truths = Lod(random.integers(0, 3, (9, 1)), [[0, 2, 3, 7, 9]])
    padded = {"Input": tokens, "InputLength": lengths[:, None]}
    pairs = {
        "Hyps": tokens,
        "Refs": tokens[::-1],
        "HypsLength": lengths,
        "RefsLength": lengths % 4 + 1,
    }
    cases = [Op("ctc_align", {"Input": Lod(np.zeros((3, 1), np.int32), [[0, 3]])}, {}, ["Output"])]
    for flag in False, True:
        attrs = {"blank": 1, "merge_repeated": flag, "padding_value": 9}
        cases += [
            Op("ctc_align", {"Input": column}, attrs, ["Output"]),
            Op("ctc_align", padded, attrs, ["Output", "OutputLength"]),
            Op("edit_distance", pairs, {"normalized": flag}, ["Out", "SequenceNum"]),
            Op(
                "edit_distance",
                {"Hyps": column, "Refs": truths},
                {"normalized": flag},
                ["Out", "SequenceNum"],
            ),
        ]
    for maxlen in -1, 4:
        attrs = {"maxlen": maxlen, "out_dtype": np.int32}
        cases.append(Op("sequence_mask", {"X": np.float32([[0, 2.5], [-1, 3.5]])}, attrs, ["Y"]))
    check_ops(cases)


def test_split_lod_tensor():
    rows = normal(7, 2)
    nested = Lod(rows, [[0, 1, 3], [0, 2, 3, 7]])
    check_ops(
        Op(
            "split_lod_tensor",
            {"X": x, "Mask": np.array(mask, bool)[:, None]},
            {"level": level},
            ["OutTrue", "OutFalse"],
        )
        for x, mask, level in [
            (rows, [1, 0, 0, 1, 1, 0, 1], 0),
            (nested, [0, 1], 0),
            (nested, [1, 0, 1], 1),
        ]
    )


@pytest.mark.parametrize(
    ("op", "slot", "attrs", "reason"),
    [
        ("crop_tensor", "X", {"shape": [2, 2], "offsets": [2, 0]}, "lies outside f32[3,4]"),
        ("crop_tensor", "X", {"shape": [2]}, "there are 1 sizes for f32[3,4]"),
        ("diagonal", "Input", {"axis1": 1, "axis2": -1}, "both are 1"),
        ("pixel_shuffle", "X", {}, "must have rank 4"),
        ("partial_sum", "X", {"start_index": 3, "length": 2}, "lies outside"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, op, slot, attrs, reason):
    builder = one_op(op, {slot: normal(3, 4)}, {"Out": normal(3, 4)}, **attrs)
    assert reason in refusal("run", builder.save(tmp_path), "--input", tmp_path / "inputs.npz")
