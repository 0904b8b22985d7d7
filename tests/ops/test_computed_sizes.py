"""`decompose` on ops whose sizes are known only as the program runs, and on sequences."""

import numpy as np
import pytest

from support.builder import Builder
from support.cli import oarlock
from support.corpus import assert_close
from support.op_check import Lod, Op, run_in_paddle

random = np.random.default_rng(15)
X = random.standard_normal((4, 1, 6)).astype(np.float32)


def i32(*values):
    return np.array(values, np.int32)


def decomposed(builder, folder):
    """Its text and its results."""
    text, results = folder / "opened.oir", folder / "out.npz"
    oarlock("opt", builder.save(folder), "-p", "decompose", "-o", text)
    oarlock("run", text, "-p", "none", "--input", folder / "inputs.npz", "-o", results)
    return text.read_text(), dict(np.load(results))


def bounds(starts, ends):
    return {"Input": X, "StartsTensor": i32(*starts), "EndsTensor": i32(*ends)}


STRIDED = {"axes": [0, 2], "starts": [0, 0], "ends": [1, 1], "strides": [1, 1]}
STRIDED["infer_flags"] = [-1, -1]
CASES = [
    *(
        Op("reshape2", {"X": X, "Shape": i32(*shape)}, {}, ["Out", "XShape"], ["X"])
        for shape in [(0, -1), (-1, 2, 0), (2, 12)]
    ),
    Op("reshape2", {"X": X}, {"shape": [0, -1, 2]}, ["Out", "XShape"], ["X"]),
    Op(
        "slice",
        bounds([-3, 2], [99, -1]),
        {"axes": [0, 2], "starts": [0, 0], "ends": [1, 1]},
        grad=["Input"],
    ),
    Op(
        "slice",
        bounds([-1], [4]),
        {"axes": [0], "starts": [0], "ends": [1], "decrease_axis": [0]},
        grad=["Input"],
    ),
    Op("slice", {"Input": X}, {"axes": [2], "starts": [-4], "ends": [2**31 - 1]}, grad=["Input"]),
    Op("strided_slice", bounds([3, 1], [0, 6]) | {"StridesTensor": i32(-2, 2)}, STRIDED),
    Op("strided_slice", bounds([3, 1], [0, 6]), STRIDED | {"strides": [-1, 3]}, grad=["Input"]),
    Op("expand_v2", {"X": X, "Shape": i32(2, -1, 3, 6)}, grad=["X"]),
    Op(
        "tile",
        {"X": X, "RepeatTimes": i32(1, 2, 3), "repeat_times_tensor": []},
        {"repeat_times": [-1] * 3},
        grad=["X"],
    ),
    Op(
        "split",
        {"X": X, "SectionsTensorList": [i32(-1), i32(3)]},
        {"sections": [-1, -1]},
        {"Out": 2},
    ),
    Op("fill_constant", {"ShapeTensor": i32(2, 3)}, {"value": 1.5}),
    Op("range", {"Start": i32(7), "End": i32(-2), "Step": i32(-4)}),
    Op("range", {"Start": np.float32([1]), "End": np.float32([2]), "Step": np.float32([0.3])}),
    Op(
        "pad3d",
        {"X": X[None, None], "Paddings": i32(1, 2, 0, 0, 3, 0)},
        {"paddings": [0] * 6, "mode": "reflect"},
        grad=["X"],
    ),
    Op("roll", {"X": X, "ShiftsTensor": np.array([-5])}, {"axis": [2]}, grad=["X"]),
    Op("one_hot_v2", {"X": i32(0, 2), "depth_tensor": i32(4)}),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.type)
def test_computed_sizes_decompose(case, tmp_path):
    trial, builder = run_in_paddle(case), Builder()
    for name, value in trial.operands.items():
        builder.input(name, value, dynamic=value is case.inputs.get("X", X))
    for name in trial.written():
        builder.variable(name, trial.results[name], dynamic=True)
    builder.block.ops.extend(trial.ops)
    for name in trial.expected:
        builder.fetch(name)
    text, got = decomposed(builder, tmp_path)
    assert f"= {case.type}" not in text
    assert_close(got, trial.expected, 1e-6, 1e-6)


def test_what_hands_lod_to_a_later_op_stays_whole(tmp_path):
    builder, rows = Builder(), X[:, 0]
    x = builder.input("x", Lod(rows, [[0, 1, 4]]), dynamic=True)
    joined, sums, flipped = (builder.variable(name, rows, dynamic=True) for name in "abc")
    builder.op("concat", {"X": [x, x]}, {"Out": joined}, axis=0)
    builder.op("sequence_pool", {"X": joined}, {"Out": sums}, pooltype="SUM")
    builder.op("flip", {"X": sums}, {"Out": flipped}, axis=[1])
    builder.fetch(flipped)
    text, got = decomposed(builder, tmp_path)
    assert "= concat(" in text and "= flip(" not in text
    want = np.array([rows[0], rows[1:].sum(0)] * 2)[:, ::-1]
    np.testing.assert_allclose(got["c"], want, 1e-6)
