"""Pooling and its gradients, against stock Paddle."""

import numpy as np
import pytest

from support.builder import Builder
from support.cli import refusal
from support.op_check import Op, check_ops


def random_pool(random, rank, dtype):
    last = bool(random.integers(2))
    shape = [2, *random.integers(5, 10, rank)]
    shape.insert(len(shape) if last else 1, random.choice([1, 3, 20]))
    kind = random.choice(["window", "window", "window", "adaptive", "global"])
    kernel = random.integers(2, 5, rank)
    paddings = random.integers(0, 2, rank * random.integers(1, 3))
    attrs = {
        "pooling_type": str(random.choice(["max", "avg"])),
        "ksize": kernel,
        "strides": random.integers(1, np.maximum(kernel, 2)),
        "paddings": paddings,
        "padding_algorithm": str(random.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"])),
        "ceil_mode": bool(random.integers(2)),
        "exclusive": bool(random.integers(2)),
        "adaptive": bool(kind == "adaptive"),
        "global_pooling": bool(kind == "global"),
        "data_format": [["NCHW", "NHWC"], ["NCDHW", "NDHWC"]][rank - 2][last],
    }
    if kind == "adaptive":  # Paddle's maximum is wrong; see test_gradients.py.
        attrs["pooling_type"] = "avg"
    # Few values, so that maxima tie.
    x = random.integers(-4, 5, shape).astype(dtype)
    return Op(f"pool{rank}d", {"X": x}, attrs, grad=["X"])


@pytest.mark.parametrize("rank", [2, 3])
def test_seeded_attributes(rank):
    random = np.random.default_rng(rank)
    check_ops(random_pool(random, rank, dtype) for dtype in [np.float32] * 36 + [np.float64] * 4)


@pytest.mark.parametrize("rank", [2, 3])
def test_with_index(rank):
    x = np.random.default_rng(4).integers(-4, 5, [2, 3, 7, 6, 5][: rank + 2]).astype(np.float32)
    window = {"ksize": [3] * rank, "strides": [2] * rank, "paddings": [1] * rank}
    check_ops(
        Op(f"max_pool{rank}d_with_index", {"X": x}, window | more, ["Out", "Mask"], ["X"])
        for more in [{}, {"adaptive": True}, {"global_pooling": True}]
    )


@pytest.mark.parametrize("rank", [2, 3])
def test_unpool(rank):
    random = np.random.default_rng(rank)

    def case(dtype):
        x = random.standard_normal(random.integers(1, 4, rank + 2)).astype(dtype)
        size = random.integers(2, 6, rank)
        indices = random.integers(0, size.prod(), x.shape, np.int32)  # Some repeat.
        attrs = {"ksize": [2] * rank, "output_size": size.tolist()}
        name, more = ("unpool", {"unpooling_type": "max"}) if rank == 2 else ("unpool3d", {})
        return Op(name, {"X": x, "Indices": indices}, attrs | more)

    check_ops(map(case, [np.float32] * 6 + [np.float64] * 2))


@pytest.mark.parametrize("index", [4, -2])
def test_unpool_refuses_an_index_outside_the_image(tmp_path, index):
    builder = Builder()
    operands = {
        "X": builder.input("x", np.ones((1, 1, 1, 1), np.float32)),
        "Indices": builder.input("i", np.full((1, 1, 1, 1), index, np.int32)),
    }
    image = builder.variable("y", np.ones((1, 1, 2, 2), np.float32))
    builder.op("unpool", operands, {"Out": image}, ksize=[2, 2], output_size=[2, 2])
    builder.fetch(image)
    message = refusal("run", builder.save(tmp_path), "--input", tmp_path / "inputs.npz")
    assert f"the index {index} is out of range for an axis of length 4" in message


def test_nan_and_infinity():
    x = np.random.default_rng(5).standard_normal((1, 2, 6, 6), np.float32)
    x[0, 0, 0, 0], x[0, 0, 3, 3], x[0, 1, 0, 0], x[0, 1, 4:, 4:] = np.nan, np.nan, np.inf, -np.inf

    def pool(kind, image):
        return Op(
            "pool2d", {"X": image}, {"pooling_type": kind, "ksize": [2, 2], "strides": [2, 2]}
        )

    check_ops([pool("avg", x), pool("max", x[:, 1:, :4])])
    # Paddle's own devices disagree on a maximum of NaN: test_accuracy.py has the right one.


def test_pyramid():
    x = np.random.default_rng(6).standard_normal((2, 3, 7, 8), np.float32)
    check_ops(
        Op("spp", {"X": x}, {"pyramid_height": 3, "pooling_type": kind}, grad=["X"])
        for kind in ("max", "avg")
    )
