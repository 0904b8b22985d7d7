"""Fusing element-wise ops changes no bit, whether or not the result runs in place."""

import numpy as np
import pytest

from support.builder import Builder
from support.cli import oarlock, report
from support.corpus import assert_same_bits
from support.samples import Samples

UNARY = [
    ("relu", {}),
    ("tanh", {}),
    ("swish", {}),
    ("gelu", {"approximate": True}),
    ("hard_sigmoid", {"slope": 1 / 6}),
    ("scale", {"scale": 0.3, "bias": 1e-3, "bias_after_scale": False}),
    ("clip", {"min": -1.0, "max": float("inf")}),
]
BINARY = ["elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_max"]


def compare(builder, folder):
    """Returns how often each op type occurs after the pass."""
    model = builder.save(folder)
    results = []
    for flags in ["-p", "none", "--memory", "fresh"], ["-p", "fuse-elementwise", "--sanitize"]:
        oarlock("run", model, "--input", folder / "inputs.npz", *flags, "-o", folder / "out.npz")
        results.append(dict(np.load(folder / "out.npz")))
    assert_same_bits(results[1], results[0])
    oarlock("opt", model, "-p", "fuse-elementwise", "-o", folder / "fused.oir")
    return report("info", folder / "fused.oir")["op_counts"]


@pytest.mark.parametrize("seed", range(12))
def test_seeded_graphs(seed, tmp_path):
    make = Samples(seed)
    shape = [*make.shape(2), [3, 37, 1500][seed % 3]]
    x = make.normal(*shape)
    builder = Builder()
    builder.op(
        "concat",
        {"X": builder.input("x", x, dynamic=seed % 2 == 0)},
        {"Out": builder.variable("v0", x, True)},
    )
    for i in range(1, 50):
        last, out = f"v{i - 1}", {"Out": builder.variable(f"v{i}", x, dynamic=True)}
        recent = f"v{make.integers(max(0, i - 4), i)}"
        binary = str(make.random.choice(BINARY))
        match make.integers(0, 5):
            case 0:
                builder.op(binary, {"X": recent, "Y": last}, out)
            case 1:
                builder.op("sum", {"X": [last, recent]}, out)
            case 2:
                axis = int(make.integers(0, 3))
                other = builder.weight(f"w{i}", make.normal(*make.thinned(shape)[axis : axis + 2]))
                builder.op(binary, {"X": last, "Y": other}, out, axis=axis)
            case _:
                op, attrs = UNARY[make.integers(0, len(UNARY))]
                builder.op(op, {"X": last}, out, **attrs)
    for i in {*make.integers(1, 50, seed % 4), 49}:
        builder.fetch(f"v{i}")
    assert compare(builder, tmp_path)["fused_elementwise"] >= 2


def test_a_gradients_scale_moves_into_the_update(tmp_path):
    make = Samples()
    builder = Builder()
    gradient = builder.input("g", make.normal(5, 37))
    scale = builder.input("s", make.normal())
    builder.op(
        "elementwise_mul",
        {"X": gradient, "Y": scale},
        {"Out": builder.variable("clipped", make.normal(5, 37))},
    )
    state = {slot: builder.weight(slot, make.normal(5, 37)) for slot in ("Param", "Velocity")}
    operands = {
        **state,
        "Grad": "clipped",
        "LearningRate": builder.weight("rate", np.float32([0.1])),
    }
    builder.op("momentum", operands, {f"{slot}Out": slot for slot in state}, mu=0.9)
    builder.fetch("Param")
    counts = compare(builder, tmp_path)
    assert counts["scaled_momentum"] == 1 and "elementwise_mul" not in counts
