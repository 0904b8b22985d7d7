"""Saves programs with Paddle 3, as cases with the values that it computes. Runs in its venv.

usage: make_cases.py expressions FOLDER
       make_cases.py architecture FOLDER    named as a model of paddle.vision.models
       make_cases.py expected FOLDER    for a folder with model.json, its weights and inputs.npz
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from paddle3 import expressions
from support import run_paddle
from support.run_paddle import CPU, Arrays, core, paddle


def operands() -> Arrays:
    random = np.random.default_rng(0)
    shapes = {"x": (2, 4, 6, 6), "y": (2, 4, 6, 6), "m": (4, 4), "n": (4, 4), "v": (4,)}
    floats = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return floats | {
        "p": random.uniform(0.1, 0.9, shapes["x"]).astype(np.float32),
        "w": random.standard_normal((4, 4, 3, 3), np.float32),
        "d": random.standard_normal(4),
        "i": np.array([3, 1]),
        "j": np.array([[2], [0], [3], [1]]),
        "k": np.array(2),
        "b": random.random((4, 4)) < 0.5,
    }


def in_place(m: Any) -> Any:
    doubled = m * 2
    before = doubled + 1
    paddle._C_ops.relu_(doubled)
    return before, doubled + 1


def swap_in_loop(m: Any, n: Any, k: Any) -> Any:
    start = [paddle.zeros([], "int64"), m * 1, n * 1]
    return paddle.static.nn.while_loop(lambda i, *_: i <= k, lambda i, a, b: [i + 1, b, a], start)


def collect_in_loop(v: Any, k: Any) -> Any:
    def body(i: Any, array: Any) -> Any:
        paddle.tensor.array_write(v * i.astype("float32"), i, array)
        return [i + 1, array]

    start = [
        paddle.ones([1], "int64"),
        paddle.tensor.array_write(v * 1, paddle.zeros([1], "int64")),
    ]
    count, array = paddle.static.nn.while_loop(lambda i, _: i <= k, body, start)
    return paddle.tensor.array_length(array), paddle.tensor.array_read(array, count - 1)


def record_expected(folder: Path, steps: int = 1) -> None:
    program, scope = run_paddle.PirProgram(folder / "model.json"), core.Scope()
    weights = folder / "model.pdiparams"
    run_paddle.load_weights(scope, program.state, weights)
    for _ in range(steps):
        results: Any = program.step(scope, dict(np.load(folder / "inputs.npz")), [*program.fetches])
    np.savez(folder / "expected.npz", **results)
    case = {"program": "model.json", "weights": weights.name if program.state else None}
    numbers = {"fetch": list(results), "steps": steps, "rtol": 1e-4, "atol": 1e-5}
    (folder / "case.json").write_text(json.dumps(case | numbers))


def save_case(folder: Path, names: set[str], build: Callable[[Any], Any], steps: int = 1) -> None:
    folder.mkdir(parents=True)
    inputs: Any = {name: array for name, array in operands().items() if name in names}
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup), paddle.static.scope_guard(core.Scope()):
        values = {}
        for name, array in inputs.items():
            shape = [-1, *array.shape[1:]] if name in "xyp" else array.shape
            values[name] = paddle.static.data(name, shape, str(array.dtype))
        for column, result in enumerate(paddle.utils.flatten(build(values))):
            paddle._pir_ops.fetch(result, f"out{column}", column)
        core.serialize_pir_program(main, str(folder / "model.json"), trainable=True)
        if state := run_paddle.PirProgram(folder / "model.json").state:
            paddle.static.Executor(CPU).run(startup)
            tensors = [paddle.static.global_scope().find_var(name).get_tensor() for name in state]
            core.save_combine_func(
                tensors, state, str(folder / "model.pdiparams"), True, False, False
            )
    np.savez(folder / "inputs.npz", **inputs)
    record_expected(folder, steps)


def evaluate(expression: str, gradients: bool) -> Callable[[Any], Any]:
    def build(values: dict[str, Any]) -> Any:
        floats = [value for value in values.values() if value.dtype == paddle.float32]
        for value in floats:
            value.stop_gradient = not gradients
        result = eval(expression, globals() | values | {"P": paddle, "F": paddle.nn.functional})
        if not gradients:
            return result
        found = paddle.autograd.ir_backward.grad((result * result).sum(), floats, allow_unused=True)
        return [result, *(gradient for gradient in found if gradient is not None)]

    return build


def train(optimizer: str) -> Callable[[Any], Any]:
    def build(values: dict[str, Any]) -> Any:
        loss = paddle.nn.functional.mse_loss(paddle.nn.Linear(4, 4)(values["m"]), values["n"])
        getattr(paddle.optimizer, optimizer)(learning_rate=0.1).minimize(loss)
        return loss

    return build


def save_expressions(root: Path) -> None:
    paddle.enable_static()
    for index, expression in enumerate(expressions.DIFFERENTIABLE + expressions.FORWARD_ONLY):
        names = set(re.findall(r"(?<![\w.'])[a-z]\b", expression))
        try:
            save_case(
                root / str(index),
                names,
                evaluate(expression, expression in expressions.DIFFERENTIABLE),
            )
        except Exception as error:  # Only the test of this expression fails.
            (root / str(index) / "error.txt").write_text(run_paddle.summary(error))
    for optimizer in expressions.OPTIMIZERS:
        save_case(root / optimizer, {"m", "n"}, train(optimizer), steps=3)


def save_architecture(folder: Path) -> None:
    """Batch norms take their statistics from the input, so that values stay in range."""
    paddle.seed(0)
    net = getattr(paddle.vision.models, folder.name)(num_classes=10)
    size = {"inception_v3": 139, "alexnet": 224, "googlenet": 224}.get(folder.name, 64)
    image = np.random.default_rng(0).standard_normal((2, 3, size, size), np.float32)
    norms = [layer for layer in net.sublayers() if hasattr(layer, "_momentum")]
    for norm in norms:
        norm._momentum = 0.0
    with paddle.no_grad():
        net(paddle.to_tensor(image))
    for norm in norms:  # A variance near zero would magnify rounding errors.
        norm._variance.set_value(norm._variance * 1.2 + 0.05)
    net.eval()
    spec = [paddle.static.InputSpec([None, 3, size, size], "float32", "image")]
    paddle.jit.save(
        paddle.jit.to_static(net, input_spec=spec, full_graph=True), str(folder / "model")
    )
    np.savez(folder / "inputs.npz", image=image)
    paddle.enable_static()
    record_expected(folder)


def save_expected(folder: Path) -> None:
    paddle.enable_static()
    record_expected(folder)


if __name__ == "__main__":
    makers = {
        "expressions": save_expressions,
        "architecture": save_architecture,
        "expected": save_expected,
    }
    makers[sys.argv[1]](Path(sys.argv[2]))
