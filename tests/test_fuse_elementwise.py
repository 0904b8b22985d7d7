"""Fusing element-wise ops changes no bit, whether or not the result runs in place."""

from pathlib import Path

import numpy as np
import pytest

from support.builder import Builder
from support.cli import oarlock, refusal, report
from support.corpus import assert_same_bits
from support.samples import Samples

UNARY = [
    ("relu", {}),
    ("tanh", {}),
    ("swish", {}),
    ("softsign", {}),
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
    assert compare(builder, tmp_path)["fusion"] >= 2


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


FUSED = """
%x = feed : f32[?,3]
%bias = feed : f32[3]
%e = exp(%x)
%y = fusion([%bias, %e]) bound(%b : f32[3], %a : f32[?,3]) {
  %sum = elementwise_add(%a, %b)
  %out = tanh(%sum)
  yield %out
}
%z = softmax(%y)
fetch %z
"""


def written(folder, text, name="program.oir"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_written_fusion_runs(device, tmp_path):
    x, bias = Samples().normal(4, 3), Samples(1).normal(3)
    np.savez(tmp_path / "in.npz", x=x, bias=bias)
    flags = ["--device", device, "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    oarlock("run", written(tmp_path, FUSED), "--sanitize", *flags)
    powers = np.exp(np.tanh(np.exp(x) + bias))
    expected = powers / powers.sum(-1, keepdims=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["z"], expected, rtol=1e-5)


def test_a_fusion_overwrites_any_operand_and_survives_the_text_form(tmp_path):
    first, second = tmp_path / "first.oir", tmp_path / "second.oir"
    oarlock("opt", written(tmp_path, FUSED), "-p", "inplace", "-o", first)
    oarlock("opt", first, "-p", "none", "-o", second)
    assert "} in_place(%y <- %e)" in first.read_text()
    assert first.read_text() == second.read_text()


def test_diff_and_view_look_inside(tmp_path):
    program = written(tmp_path, FUSED)
    oarlock("diff", program, written(tmp_path, FUSED.replace("%sum", "%total"), "renamed.oir"))
    other = written(tmp_path, FUSED.replace("tanh", "sigmoid"), "other.oir")
    assert "sigmoid" in oarlock("diff", program, other, status=1).stdout
    oarlock("view", program, "-o", tmp_path / "view.dot")
    assert "tanh" in (tmp_path / "view.dot").read_text()


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("[%bias, %e]", "[%bias]", "binds each operand"),
        ("[%bias, %e]", "[%bias, _]", "binds each operand"),
        ("  yield %out\n", "", "binds each operand"),
        ("tanh(%sum)", "mystery(X: %sum)", "mystery"),
        ("tanh(%sum)", "print(%sum)", "print cannot be a part of a fusion"),
        ("%sum", "%x", "must be variables of its region"),
    ],
)
def test_a_malformed_fusion_is_refused(old, new, message, tmp_path):
    assert message in refusal("info", written(tmp_path, FUSED.replace(old, new)))


@pytest.mark.parametrize("flags", [["-p", "none"], ["-p", "run"], ["--device", "reference"]])
def test_stored_steps_give_what_they_gave(flags, tmp_path):
    """The program has every formula that `steps` could name, with the outputs of that release."""
    data = Path(__file__).parent / "data" / "fused-elementwise-v1"
    out = tmp_path / "out.npz"
    oarlock("run", data / "program.oir", "--input", data / "inputs.npz", *flags, "-o", out)
    expected = np.load(data / "outputs.npz")["all"]
    np.testing.assert_allclose(np.load(out)["all"], expected, rtol=2e-6, atol=1e-6)
