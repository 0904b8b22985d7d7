"""Ops that only move elements: reshapes, transposes, joins, slices and pads."""

import numpy as np
import pytest

from support.builder import Builder
from support.cli import oarlock, refusal
from support.op_check import Lod, Op, check_ops

random = np.random.default_rng(2)
WITH_SHAPE = ("Out", "XShape")


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def i32(*values):
    return np.array(values, np.int32)


def random_shape(rank, longest=5):
    return random.integers(1, longest + 1, rank).tolist()


def unary(name, x, outputs=("Out",), **attrs):
    return Op(name, {"X": x}, attrs, outputs, grad=["X"] if x.dtype.kind == "f" else [])


def test_reshapes():
    x = normal(2, 1, 3, 4)
    cases = [unary("reshape2", x, WITH_SHAPE, shape=s) for s in ([-1], [0, -1, 2], [4, 0, 0, 2])]
    cases += [unary("squeeze2", x, WITH_SHAPE, axes=a) for a in ([], [1], [-3, 0], [2])]
    cases += [unary("unsqueeze2", x, WITH_SHAPE, axes=a) for a in ([0], [-1, 1], [3, 0])]
    cases += [unary("flatten2", x, WITH_SHAPE, axis=axis) for axis in (0, 3)]
    cases += [
        unary("flatten_contiguous_range", x, WITH_SHAPE, start_axis=first, stop_axis=last)
        for first, last in [(0, -1), (1, 2), (-1, -1)]
    ]
    cases += [
        unary("reshape", x, shape=[6, 4]),
        unary("reshape2", normal(1), WITH_SHAPE, shape=[]),
        unary("flatten_contiguous_range", normal(), WITH_SHAPE, start_axis=0, stop_axis=-1),
        unary("assign", x),
        Op("reshape2", {"X": x, "Shape": i32(0, -1)}, {}, WITH_SHAPE),
        Op("reshape2", {"X": x, "ShapeTensor": [i32(-1), i32(8)]}, {"shape": [-1, 8]}, WITH_SHAPE),
        Op("unsqueeze2", {"X": x, "AxesTensor": i32(2)}, {}, WITH_SHAPE),
    ]
    check_ops(cases)


def test_transpose():
    shapes = [random_shape(rank) for rank in (0, 1, 2, 3, 3, 4, 4, 4, 5, 6)]
    shapes += [random_shape(rank, 40) for rank in (2, 2, 3, 3, 3, 3)]
    cases = [
        unary("transpose2", normal(*shape), WITH_SHAPE, axis=random.permutation(len(shape)))
        for shape in shapes
    ]
    cases += [
        Op("transpose2", {"X": (normal(9, 3, 17) * 9).astype(t)}, {"axis": [2, -2, 0]}, WITH_SHAPE)
        for t in (np.bool_, np.float16, np.int64, np.complex128)
    ]
    cases.append(unary("transpose", normal(2, 150, 203), axis=[0, 2, 1]))
    check_ops(cases, flags=["--threads", 2])


def test_repeats_and_shuffles():
    x = normal(2, 1, 3)
    cases = [unary("expand_v2", x, shape=s) for s in ([2, 4, 3], [3, -1, 2, -1], [1, 2, 1, 3])]
    cases += [
        Op(
            "tile",
            {"X": x, "RepeatTimes": [], "repeat_times_tensor": []},
            {"repeat_times": repeats},
            grad=["X"],
        )
        for repeats in ([2], [2, 3, 1], [2, 1, 2, 2], [1])
    ]
    cases += [Op("flip", {"X": normal(2, 3, 4)}, {"axis": a}) for a in ([0], [-1], [0, 1, 2])]
    cases += [
        Op(
            "repeat_interleave",
            {"X": x, "RepeatsTensor": []},
            {"Repeats": 2, "dim": 0},  # A negative one corrupts Paddle's heap.
            grad=["X"],
        ),
        Op("repeat_interleave", {"X": x, "RepeatsTensor": i32(2, 0, 3)}, {"dim": 2}, grad=["X"]),
        unary("expand_v2", normal(), shape=[2, 3]),
        Op(
            "expand",
            {"X": x, "ExpandTimes": [], "expand_times_tensor": []},
            {"expand_times": [1, 2, 2]},
            grad=["X"],
        ),
        unary("expand_as_v2", x, target_shape=[2, 2, 5, 3]),
        Op("expand_v2", {"X": x, "Shape": i32(-1, 2, 3)}, grad=["X"]),
        Op("tile", {"X": x, "repeat_times_tensor": [i32(2), i32(3)]}, {"repeat_times": [-1, -1]}),
        Op("reverse", {"X": x}, {"axis": [2]}),
        Op("shuffle_channel", {"X": normal(2, 6, 2, 3)}, {"group": 2}),
    ]
    for layout in ("NCHW", "NHWC"):
        image = normal(2, 12, 4, 8)
        cases += [
            unary("pixel_shuffle", image, upscale_factor=2, data_format=layout),
            unary("pixel_unshuffle", image, downscale_factor=2, data_format=layout),
            unary("channel_shuffle", image, groups=4, data_format=layout),
        ]
    check_ops(cases)


def test_repeats_along_a_negative_axis(tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 1, 3)
    np.savez(tmp_path / "in.npz", x=x)
    program = "%x = feed : f32[2,1,3]\n%y = repeat_interleave(%x) {Repeats = 2, dim = -3}\nfetch %y"
    oarlock("run", "-", "--input", "in.npz", "-o", "out.npz", input=program, cwd=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], x.repeat(2, -3))


def test_joins():
    cases = []
    for axis in (0, 1, -1):
        shapes = [[n if i == axis % 3 else 3 for i in range(3)] for n in (2, 1, 4)]
        same = [normal(1, 2, 3) for _ in range(3)]
        x = normal(3, 6, 3)
        count = x.shape[axis]
        cases += [
            Op("concat", {"X": [normal(*s) for s in shapes]}, {"axis": axis}, grad=["X"]),
            Op("stack", {"X": same}, {"axis": axis}, ["Y"], grad=["X"]),
            unary("split", x, {"Out": 3}, num=3, axis=axis % 3),
            unary("split", x, {"Out": 2}, sections=[-1, 1], axis=axis % 3),
            unary("unstack", x, {"Y": count}, axis=axis, num=count),
            unary("unbind", x, {"Out": count}, axis=axis),
        ]
    sequences = [Lod(normal(3, 2), [[0, 1, 3]]), Lod(normal(2, 2), [[0, 2]])]
    bounds = {"AxisTensor": i32(1), "SectionsTensorList": [i32(2), i32(-1)]}
    cases += [
        Op("concat", {"X": sequences}),
        Op("concat", {"X": [normal(2, 0), normal(2, 3)], "AxisTensor": i32(1)}),
        Op("stack", {"X": [np.array(3), np.array(4)]}, {}, ["Y"]),
        Op("split", {"X": normal(2, 5)} | bounds, {"sections": [-1, -1]}, {"Out": 2}),
    ]
    check_ops(cases)


def random_bounds(shape, backwards):
    """Axes with Python slices that are not empty."""
    axes = sorted(random.permutation(len(shape))[: random.integers(1, len(shape) + 1)].tolist())
    starts, ends, steps = [], [], []
    for axis in axes:
        length = shape[axis]
        low, high = sorted(random.choice(length + 1, 2, replace=False).tolist())
        step = int(random.choice([1, 2, 3, -1, -2] if backwards else [1]))
        start, end = (low, high) if step > 0 else (high - 1, low - 1)
        if end == length and random.random() < 0.5:
            end = 2**31 - 1
        elif 0 <= end < length - 1 and random.random() < 0.5:
            end -= length
        starts.append(start - length * int(random.integers(2)))
        ends.append(end)
        steps.append(step)
    return {"axes": axes, "starts": starts, "ends": ends}, steps


def test_slices():
    cases = []
    for rank in (1, 2, 3, 4) * 4:
        x = {"Input": normal(*random_shape(rank))}
        attrs, _ = random_bounds(x["Input"].shape, False)
        cases.append(
            Op("slice", x, attrs | {"infer_flags": [1] * len(attrs["axes"])}, grad=["Input"])
        )
        attrs, steps = random_bounds(x["Input"].shape, True)
        attrs |= {"strides": steps, "infer_flags": [1] * len(steps)}
        cases.append(Op("strided_slice", x, attrs, grad=["Input"]))
    x = {"Input": normal(3, 4)}
    last = {"StartsTensorList": [i32(-1)], "EndsTensorList": [i32(0)]}
    one = {"axes": [0], "starts": [-1], "ends": [-1], "infer_flags": [-1], "decrease_axis": [0]}
    cases += [
        Op("slice", x | last, one, grad=["Input"]),
        Op("slice", x, {"axes": [0, 1], "starts": [1, 2], "ends": [2, 3], "decrease_axis": [0, 1]}),
        Op("slice", x, {"axes": [1], "starts": [2], "ends": [2]}),
        Op(
            "slice",
            x | {"StartsTensor": i32(-9), "EndsTensor": i32(9)},
            {"axes": [1], "infer_flags": [-1]},
        ),
    ]
    check_ops(cases)


def test_set_value():
    cases = []
    for rank in (1, 2, 3) * 4:
        x = normal(*random_shape(rank))
        attrs, steps = random_bounds(x.shape, True)
        attrs["steps"] = steps
        cases.append(Op("set_value", {"Input": x}, attrs | {"values": [2.5], "shape": [1]}))
        cases.append(Op("set_value", {"Input": x, "ValueTensor": normal(1)}, attrs))
    row = {"axes": [1], "starts": [1], "ends": [2], "steps": [1], "decrease_axes": [1]}
    for attrs, value in [(row, normal(2, 4)), (row, normal(4)), (row, normal(2, 1))]:
        operands = {"Input": normal(2, 3, 4), "ValueTensor": value}
        cases.append(Op("set_value", operands, attrs, grad=["Input", "ValueTensor"]))
    operands = {"Input": normal(2, 3, 4), "ValueTensor": normal(2, 1, 4)}
    cases.append(Op("set_value", operands, row | {"none_axes": [1]}))
    check_ops(cases)


def test_pads():
    cases = [
        unary(
            "pad3d",
            normal(2, 3, 4, 3, 4),
            paddings=paddings,
            mode=mode,
            value=1.5,
            data_format=layout,
        )
        for mode in ("constant", "reflect", "replicate", "circular")
        for layout in ("NCDHW", "NDHWC")
        for paddings in ([1, 2, 0, 1, 2, 0], [0, 0, 2, 1, 0, 0])
    ]
    cases += [
        unary("pad", normal(2, 3, 4), paddings=paddings, pad_value=-2.0)
        for paddings in ([1, 0, 0, 0, 2, 3], [0, 0, 1, 1, 0, 0], [0] * 6)
    ]
    cases += [
        unary("roll", normal(3, 4, 5), shifts=shifts, axis=axes)
        for shifts, axes in [([7], []), ([-1], [1]), ([2, 13], [0, -1]), ([1, 2], [1, 1])]
    ]
    check_ops(cases)


def test_patches():
    x = normal(2, 3, 7, 6)
    cases = [
        unary(
            "unfold",
            x,
            ["Y"],
            kernel_sizes=[3, 2],
            strides=strides,
            paddings=paddings,
            dilations=dilations,
        )
        for strides, paddings, dilations in [
            ([1, 1], [0, 0, 0, 0], [1, 1]),
            ([2, 3], [1, 2, 0, 1], [1, 2]),
        ]
    ]
    cases += [
        unary("im2sequence", x, kernels=[7, 1]),
        unary("im2sequence", x, kernels=[2, 3], strides=[2, 1], paddings=[1, 0, 1, 2]),
    ]
    check_ops(cases)


def test_fold_with_seeded_windows():
    def case(dtype):
        kernel, strides, dilations = random.integers(1, 4, (3, 2))
        paddings, sizes = random.integers(0, 3, 2), random.integers(7, 11, 2)
        counts = (sizes + 2 * paddings - dilations * (kernel - 1) - 1) // strides + 1
        return unary(
            "fold",
            normal(2, 3 * kernel.prod(), counts.prod()).astype(dtype),
            ["Y"],
            output_sizes=sizes.tolist(),
            kernel_sizes=kernel.tolist(),
            strides=strides.tolist(),
            paddings=paddings.tolist() * 2,
            dilations=dilations.tolist(),
        )

    check_ops(map(case, [np.float32] * 10 + [np.float64] * 2))


@pytest.mark.parametrize("shape", [(1, 5, 4), (1, 4, 5)])
def test_fold_refuses_columns_that_do_not_fit(tmp_path, shape):
    builder = Builder()
    window = {"kernel_sizes": [2, 2], "strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1]}
    image = builder.variable("y", normal(1, 1, 3, 3))
    columns = builder.input("x", normal(*shape))
    builder.op("fold", {"X": columns}, {"Y": image}, output_sizes=[3, 3], **window)
    builder.fetch(image)
    assert "must be f32[?,4,4]" in refusal("run", builder.save(tmp_path))
