"""Attributes that only some of Paddle's releases or devices honour."""

import numpy as np
import pytest

from support import corpus, run_paddle
from support.builder import Builder
from support.cli import oarlock
from support.samples import Samples

# The attributes, the first release that ignores them, and the function of them or of the defaults.
ACTIVATIONS = {
    "swish": ({"beta": 2.5}, 2_006_000, lambda x, beta=1: x / (1 + np.exp(-beta * x))),
    "relu6": ({"threshold": 1.5}, 2_006_000, lambda x, threshold=6: np.clip(x, 0, threshold)),
    "hard_swish": (
        {"threshold": 3.0, "scale": 2.0, "offset": 1.0},
        2_005_000,
        lambda x, threshold=6, scale=6, offset=3: x * np.clip(x + offset, 0, threshold) / scale,
    ),
}


def check_everywhere(builder, want, pipeline, folder):
    """In `run` with and without passes, and after `pipeline` in Oarlock and in stock Paddle."""
    model, export = builder.save(folder), folder / "export.pdmodel"
    oarlock("opt", model, "-p", pipeline, "--check", "-o", export)
    for arguments in [model], [model, "-p", "none"], [export, "-p", "none"]:
        oarlock("run", *arguments, "--input", folder / "inputs.npz", "-o", folder / "out.npz")
        corpus.assert_close(dict(np.load(folder / "out.npz")), want, 1e-5, 1e-5)
    program, scope = run_paddle.DescProgram(export), run_paddle.core.Scope()
    run_paddle.load_weights(scope, program.state, export.with_suffix(".pdiparams"))
    corpus.assert_close(program.step(scope, builder.inputs, list(want)), want, 1e-5, 1e-5)


@pytest.mark.parametrize("version", [None, 2_004_002, 2_005_002, 2_006_000])
@pytest.mark.parametrize("pipeline", ["inference", "training"])
def test_activations_mean_what_they_did_in_the_files_release(pipeline, version, tmp_path):
    builder, want = Builder(), {}
    builder.program.ClearField("version")
    if version:
        builder.program.version.version = version
    image = builder.input("image", Samples().uniform(-3, 3, 1, 1, 4, 8))
    x = 2 * builder.inputs[image].astype("f8")
    double = builder.weight("double", np.full((1, 1, 1, 1), 2, "f4"))
    ones = builder.input("ones", np.ones(x.shape, "f4"))
    for op, (attrs, ignored_since, function) in ACTIVATIONS.items():
        honoured = attrs if (version or 0) < ignored_since else {}
        # After a convolution of its own, into which `run` may fuse it.
        operands = {"Input": builder.input(f"{op}.in", builder.inputs[image]), "Filter": double}
        builder.op("conv2d", operands, {"Output": builder.variable(f"{op}.x", x.astype("f4"))})
        builder.op(op, {"X": f"{op}.x"}, {"Out": builder.variable(op, x.astype("f4"))}, **attrs)
        want[op] = function(x, **honoured).astype("f4")
        if pipeline == "training":
            saved = {"Out": op} if op == "relu6" else {"X": f"{op}.x"}
            result = {"X@GRAD": builder.variable(f"{op}.slope", want[op])}
            builder.op(f"{op}_grad", {**saved, "Out@GRAD": ones}, result, **attrs)
            rise = function(x + 1e-6, **honoured) - function(x - 1e-6, **honoured)
            want[f"{op}.slope"] = (rise / 2e-6).astype("f4")
    for name in want:
        builder.fetch(name)
    check_everywhere(builder, want, pipeline, tmp_path)
    oarlock("opt", tmp_path / "model.pdmodel", "-p", "none", "-o", tmp_path / "same.pdmodel")
    assert (tmp_path / "same.pdmodel").read_bytes() == (tmp_path / "model.pdmodel").read_bytes()


def test_momentum_rescales_its_gradient_also_after_export(tmp_path):
    builder = Builder()
    param, velocity, gradient = Samples().normal(3, 5)
    operands = {
        "Param": builder.weight("param", param),
        "Velocity": builder.weight("velocity", velocity),
        "Grad": builder.input("gradient", gradient),
        "LearningRate": builder.weight("rate", np.float32([0.5])),
    }
    results = {"ParamOut": "param", "VelocityOut": "velocity"}
    builder.op("momentum", operands, results, mu=0.75, rescale_grad=0.25)
    builder.fetch("param")
    want = {"param": param - 0.5 * (0.75 * velocity + 0.25 * gradient)}
    check_everywhere(builder, want, "training", tmp_path)
