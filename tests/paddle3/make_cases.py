"""Saves programs with Paddle 3, as cases with the values that it computes. Runs in its venv.

usage: make_cases.py expressions FOLDER    a numbered folder for each, and ops.json
       make_cases.py originals FOLDER    before that, with Paddle 2: what Paddle 3 translates
       make_cases.py architecture FOLDER    named as a model of paddle.vision.models
       make_cases.py expected FOLDER    for a folder with model.json, its weights and inputs.npz
       make_cases.py translated FOLDER    for a copy of a case with a ProgramDesc
"""

import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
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
        "s": random.standard_normal((7, 4), np.float32),
        "s.lod0": np.array([0, 2, 3, 7]),
    }


def record_expected(folder: Path, steps: int = 1) -> None:
    paddle.enable_static()
    # A loop's argument shares its buffer with the value that was last yielded for it. Unless that
    # value is freed, the next iteration computes it there, over what others have yet to read.
    paddle.set_flags({"FLAGS_eager_delete_tensor_gb": 0.0})
    program, scope = run_paddle.PirProgram(folder / "model.json"), core.Scope()
    weights = folder / "model.pdiparams"
    run_paddle.load_weights(scope, program.state, weights)
    for _ in range(steps):
        results: Any = program.step(scope, dict(np.load(folder / "inputs.npz")), [*program.fetches])
    np.savez(folder / "expected.npz", **{name: results[name] for name in program.fetches})
    if steps > 1:
        save_state(scope, program.state, folder / "expected.pdiparams")
    describe(folder, program, steps)


def describe(folder: Path, program: Any, steps: int) -> None:
    case = {"program": "model.json", "weights": "model.pdiparams" if program.state else None}
    numbers = {"fetch": [*program.fetches], "steps": steps, "rtol": 1e-4, "atol": 1e-5}
    (folder / "case.json").write_text(json.dumps(case | numbers))


def save_state(scope: Any, names: list[str], path: Path) -> None:
    tensors = [scope.find_var(name).get_tensor() for name in names]
    core.save_combine_func(tensors, names, str(path), True, False, False)


def save_program(program: Any, path: Path) -> None:
    # Without this, Paddle drops what the gradients of `if` and `while` need, and aborts.
    paddle.set_flags({"FLAGS_save_cf_stack_op": True})
    core.serialize_pir_program(program, str(path), trainable=True)


def evaluate(expression: str, inputs: Arrays) -> tuple[list[Any], list[Any]]:
    """Builds it in the current program. Returns its inputs and its results."""
    from paddle3 import snippets

    gradients, values = expression in expressions.WITH_GRADIENTS, {}
    for name, array in inputs.items():
        if name.isalpha():
            shape = [-1, *array.shape[1:]] if name in "xyps" else list(array.shape)
            values[name] = paddle.static.data(name, shape, str(array.dtype), int(name == "s"))
            values[name].stop_gradient = not gradients or array.dtype != np.float32
    modules = {"P": paddle, "F": paddle.nn.functional, "C": paddle._pir_ops, "np": np}
    modules |= {"O": paddle.optimizer, "V": paddle.vision.ops, "nn": paddle.nn}
    result = eval(expression, vars(snippets) | modules | values)
    return [*values.values()], paddle.utils.flatten(result)


def gradients_of(result: Any, inputs: list[Any]) -> list[Any]:
    wanted = [value for value in inputs if not value.stop_gradient]
    found = paddle.autograd.ir_backward.grad((result * result).sum(), wanted, allow_unused=True)
    assert any(gradient is not None for gradient in found), "nothing has a gradient"
    return [gradient for gradient in found if gradient is not None]


def inputs_of(expression: str) -> Any:
    names = set(re.findall(r"(?<![\w.'])[a-z]\b(?!=)", expression))
    return {name: array for name, array in operands().items() if name[0] in names}


def save_original(expression: str, path: Path) -> None:
    """With Paddle 2."""
    paddle.enable_static()
    main = paddle.static.Program()
    with paddle.static.program_guard(main, paddle.static.Program()):
        inputs, results = evaluate(expression, inputs_of(expression))
    names = [value.name for value in results]
    paddle.static.io.prepend_feed_ops(main, [value.name for value in inputs])
    paddle.static.io.append_fetch_ops(main, names)
    path.write_bytes(main.desc.serialize_to_string())
    if expression in expressions.BROKEN_IN_PADDLE_3:
        got: Any = run_paddle.DescProgram(path).step(core.Scope(), inputs_of(expression), names)
        np.savez(path.with_suffix(".npz"), **{f"out{i}": got[name] for i, name in enumerate(names)})


def translate(path: Path, fetch: Sequence[str] = ()) -> Any:
    original = run_paddle.DescProgram(path)
    original.widen_reduce_dims()
    block = original.desc.block(0)
    for column, name in enumerate([] if original.fetches else fetch):
        block.var(b"fetch").set_type(run_paddle.VarType.FETCH_LIST)
        op = block.append_op()
        op.set_type("fetch")
        op.set_input("X", [name])
        op.set_output("Out", ["fetch"])
        op._set_attr("col", column)
    return paddle.pir.translate_to_pir(original.desc)


def take_ends(program: Any) -> tuple[list[Any], list[Any]]:
    """The inputs of a program, and its results, which lose their fetch ops."""
    block = program.global_block()
    fetches = [op for op in block.ops if op.name() == "pd_op.fetch"]
    results = [op.operand_source(0) for op in fetches]
    for op in fetches:
        block.remove_op(op)
    return [op.result(0) for op in block.ops if op.name() == "pd_op.feed"], results


def save_expression(expression: str, folder: Path) -> None:
    paddle.enable_static()
    translated, inputs = expression in expressions.TRANSLATED, inputs_of(expression)
    main = translate(folder.with_suffix(".pdmodel")) if translated else paddle.static.Program()
    startup = paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        values, results = take_ends(main) if translated else evaluate(expression, inputs)
        if expression in expressions.WITH_GRADIENTS:
            results += gradients_of(results[0], values)
        for column, value in enumerate(results):
            paddle._pir_ops.fetch(value, f"out{column}", column)
    save_program(main, folder / "model.json")
    if state := run_paddle.PirProgram(folder / "model.json").state:
        save_program(startup, folder / "startup.json")
        paddle.static.Executor(CPU).run(startup)
        save_state(paddle.static.global_scope(), state, folder / "model.pdiparams")
    np.savez(folder / "inputs.npz", **inputs)
    if expression in expressions.BROKEN_IN_PADDLE_3:
        shutil.copy(folder.with_suffix(".npz"), folder / "expected.npz")
    elif equivalent := expressions.EQUIVALENTS.get(expression):
        (folder / "equivalent").mkdir()
        save_expression(equivalent, folder / "equivalent")
        shutil.copy(folder / "equivalent/expected.npz", folder)
    else:
        return record_expected(folder, steps=3 if expression in expressions.TRAINING else 1)
    return describe(folder, run_paddle.PirProgram(folder / "model.json"), 1)


def save_layer(layer: Any, inputs: dict[str, tuple[Any, list[int]]], folder: Path) -> None:
    layer.eval()
    specs = [
        paddle.static.InputSpec(
            [None if axis in open_axes else size for axis, size in enumerate(array.shape)],
            str(array.dtype),
            name,
        )
        for name, (array, open_axes) in inputs.items()
    ]
    static = paddle.jit.to_static(layer, input_spec=specs, full_graph=True)
    paddle.jit.save(static, str(folder / "model"))
    np.savez(folder / "inputs.npz", **{name: array for name, (array, _) in inputs.items()})
    record_expected(folder)


def save_network(name: str, folder: Path) -> None:
    from paddle3.networks import NETWORKS

    paddle.disable_static()
    make, inputs = NETWORKS[name]
    save_layer(make(), inputs, folder)


def save_each(cases: dict[Path, str]) -> None:
    """Each in a child process. Paddle may abort or hang, and only that case's test should fail.
    Also, once it has freed a program, its gradient of a loop now and then crashes or is invalid.
    """
    for folder, text in cases.items():
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        folder.mkdir(parents=True)
        (folder / "error.txt").write_text("Paddle 3 crashed")
        signal.alarm(120)
        paddle.seed(0)
        save = save_network if text in expressions.NETWORKS else save_expression
        try:
            save(text, folder)
            (folder / "error.txt").unlink()
        except Exception as error:
            (folder / "error.txt").write_text(f"in Paddle 3: {run_paddle.summary(error)}")
        os._exit(0)


def save_op_list(path: Path) -> None:
    """Each PIR op, and the names that Paddle maps to it from ProgramDesc's."""
    from paddle.incubate.autograd.phi_ops_map import op_map

    headers = Path(paddle.sysconfig.get_include(), "paddle/fluid/pir/dialect/operator/ir")
    text = "".join(header.read_text() for header in headers.glob("*_op.h"))
    ops = sorted(set(re.findall(r'return "pd_op\.(\w+?)_?"', text)))
    renamed = {old: entry["phi_name"].rstrip("_") for old, entry in op_map.items()}
    path.write_text(json.dumps({"ops": ops, "renamed": renamed}))


def save_originals(root: Path) -> None:
    for text in expressions.TRANSLATED:
        save_original(text, root / f"{expressions.ALL.index(text)}.pdmodel")


def save_expressions(root: Path) -> None:
    save_each({root / str(index): text for index, text in enumerate(expressions.ALL)})
    save_op_list(root / "ops.json")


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
    save_layer(net, {"image": (image, [0])}, folder)


def save_translation(folder: Path) -> None:
    """As official models were made: by Paddle's own translator. The expected values stay."""
    paddle.enable_static()
    case = json.loads((folder / "case.json").read_text())
    original = folder / case["program"]
    translated = original.with_suffix(".json")  # So that the two share their weights.
    save_program(translate(original, case["fetch"]), translated)
    (folder / "case.json").write_text(json.dumps(case | {"program": translated.name}))


if __name__ == "__main__":
    makers = {
        "expressions": save_expressions,
        "originals": save_originals,
        "architecture": save_architecture,
        "expected": record_expected,
        "translated": save_translation,
    }
    makers[sys.argv[1]](Path(sys.argv[2]))
