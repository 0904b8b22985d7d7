"""`training` keeps what Paddle's append_backward computes for a forward-only program."""

import random
from pathlib import Path

import numpy as np
import pytest

from support import corpus, descs
from support.builder import Builder
from support.cli import report
from support.run_paddle import Arrays, paddle

SIZE = 4
FORWARD = {"op_role": 0, "op_device": ""}
# append_backward reads these from the ops.
DEFAULTS = {
    "scale": {"scale": 1.0, "bias": 0.0, "bias_after_scale": True},
    "matmul_v2": {"trans_x": False, "trans_y": False},
    "elementwise_add": {"axis": -1},
    "elementwise_mul": {"axis": -1},
}
LIKE = np.zeros((SIZE, SIZE), np.float32)


def forward_program(seed: int) -> Builder:
    """Full of chances to rewrite, with some weights frozen and some activations stopped."""
    rng, numbers, program = random.Random(seed), np.random.default_rng(seed), Builder()

    def add(op_type, *operands, **attrs):
        name = f"t{len(program.block.ops)}"
        outputs = {"Out": program.variable(name, LIKE, stop_gradient=rng.random() < 0.12)}
        if op_type in ("transpose2", "reshape2"):
            outputs["XShape"] = program.variable(f"{name}.shape", LIKE, stop_gradient=True)
        attrs = FORWARD | DEFAULTS.get(op_type, {}) | attrs
        program.op(op_type, dict(zip("XY", operands)), outputs, **attrs)
        return name

    def twice(op_type, x, **attrs):
        return add(op_type, add(op_type, x, **attrs), **attrs)

    def weight(index):
        array = numbers.normal(0, 0.5, LIKE.shape).astype(np.float32)
        return program.weight(f"w{index}", array, is_parameter=True, stop_gradient=index == 0)

    weights = [weight(index) for index in range(3)]
    steps = [
        lambda x: add("assign", x),
        lambda x: add("scale", x),
        lambda x: twice("scale", x, scale=0.7, bias=0.1),
        lambda x: twice("transpose2", x, axis=[1, 0]),
        lambda x: twice("reshape2", x, shape=[SIZE, SIZE]),
        lambda x: twice("relu", x),
        lambda x: add("elementwise_mul", add("tanh", x), add("tanh", x)),
        lambda x: add("elementwise_mul", x, add("sigmoid", x)),
        lambda x: add("matmul_v2", x, add("scale", rng.choice(weights), scale=2.0)),
    ]
    value = program.input("x", numbers.normal(size=LIKE.shape).astype(np.float32))
    terms = []
    for weight_name in weights * 2:
        value = add("elementwise_add", value, weight_name)
        for step in rng.sample(steps, 3):
            value = step(value)
        terms.append(value)
    total, loss = program.variable("total", LIKE), program.variable("loss", np.float32(0))
    program.op("sum", {"X": [*terms, *weights]}, {"Out": total}, **FORWARD)
    program.op("mean", {"X": total}, {"Out": loss}, **FORWARD)
    return program


def gradients(model: Path, inputs: Arrays) -> Arrays:
    program = paddle.static.Program.parse_from_string(model.read_bytes())
    block = program.global_block()
    for name, flags in descs.flags(model).items():  # Loading thaws every parameter.
        block.var(name).stop_gradient = bool(flags["stop_gradient"])
    with paddle.static.program_guard(program):
        pairs = paddle.static.append_backward(block.var("loss"))
    weights = descs.read_weights(model.with_suffix(".pdiparams"), descs.weight_names(model))
    scope = paddle.static.Scope()
    for name, array in weights.items():
        scope.var(name).get_tensor().set(array, paddle.CPUPlace())
    names = ["loss", *(gradient.name for _, gradient in pairs)]
    executor = paddle.static.Executor(paddle.CPUPlace())
    return dict(zip(names, executor.run(program, inputs, names, scope=scope)))


@pytest.mark.parametrize("seed", range(25))
def test_generated_programs(seed: int, tmp_path: Path) -> None:
    program, output = forward_program(seed), tmp_path / "out.pdmodel"
    model = program.save(tmp_path)
    assert report("opt", model, "-p", "training", "--check", "-o", output)["rewrites"] > 3
    want = gradients(model, program.inputs)
    assert sorted(want) == ["loss", "w1@GRAD", "w2@GRAD"]
    corpus.assert_close(gradients(output, program.inputs), want, 1e-4, 1e-5)


@pytest.mark.parametrize("name", ["stop-gradient-cse", "stop-gradient-identity"])
def test_traps(name: str, tmp_path: Path) -> None:
    case, output = corpus.case(f"traps/{name}"), tmp_path / "out.pdmodel"
    report("opt", case.program, "-p", "training", "-o", output)
    inputs = dict(np.load(case.inputs))
    corpus.assert_close(gradients(output, inputs), gradients(case.program, inputs), 1e-6, 0)
