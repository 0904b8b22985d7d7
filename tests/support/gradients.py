"""Judges `differentiate` by central differences of the whole program, in f64."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import oarlock
from oarlock import op
from support import run_paddle
from support.run_paddle import Arrays

STEP = 1e-6


def is_float(dtype: Any) -> bool:
    return dtype is not None and dtype.kind == "f"


def widened(model: oarlock.Model, scratch: Path) -> oarlock.Model:
    """With f64 wherever it has f32."""
    model.save(scratch / "narrow.oir")
    text = (scratch / "narrow.oir").read_text()
    text = re.sub(r"\bf32\[", "f64[", re.sub(r"dtype = 5\b", "dtype = 6", text))
    wide = oarlock.parse(
        re.sub(r"(fp64_values = \[\][^,}]*, )?\bfp32_values = \[(?!\])", "fp64_values = [", text)
    )
    for name, array in model.weights.items():
        wide.weights[name] = array.astype(np.float64) if array.dtype == np.float32 else array
    return wide


def add_loss(model: oarlock.Model, inputs: Arrays) -> bool:
    """The sum of its float outputs, each element with a weight. False if it has none."""
    results, dice = model.run(inputs, pipeline="none"), np.random.default_rng(0)
    outputs = [
        each
        for each in model.outputs
        if each.name in results and is_float(results[each.name].dtype)
    ]
    if not outputs:
        return False
    with model.edit() as edit:
        terms = []
        for each in outputs:
            result = results[each.name]
            weights = dice.uniform(0.5, 1.5, result.shape).astype(np.float32).astype(result.dtype)
            total = op.reduce_sum(op.elementwise_mul(each, weights), reduce_all=True)
            terms.append(op.cast(total, out_dtype="float64"))
        edit.output(op.sum(terms), "loss")
    return True


def gradients(model: oarlock.Model, inputs: Arrays, names: list[str], **options: Any) -> Arrays:
    """Of those names that `loss` reaches."""
    model = model.copy()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        while names:
            try:
                model.apply(
                    "differentiate{loss=loss;wrt=" + ",".join(f'"{name}"' for name in names) + "}"
                )
                break
            except oarlock.Error as error:
                unreached = re.search(r"does not reach ([^;]*)", str(error))
                if not unreached:
                    raise
                names = [name for name in names if name != unreached[1]]
    got = model.run(inputs, **options)
    return {name: got[f"{name}@GRAD"] for name in names if f"{name}@GRAD" in got}


def slope(
    model: oarlock.Model, inputs: Arrays, name: str, direction: Any, step: float = STEP
) -> float:
    losses = []
    for shift in step * direction, -step * direction:
        moved = model.copy()
        if name not in inputs:
            moved.weights[name] = model.weights[name] + shift
        given = inputs | {name: inputs[name] + shift} if name in inputs else inputs
        losses.append(moved.run(given, pipeline="none")["loss"].item())
    return float(losses[0] - losses[1]) / (2 * step)


def in_paddle(
    model: oarlock.Model, inputs: Arrays, fetch: list[str], scratch: Path, steps: int = 1
) -> list[Arrays]:
    """What each step gives in stock Paddle."""
    path = scratch / "stock" / "model.pdmodel"
    model.save(path)
    program, scope = run_paddle.DescProgram(path), run_paddle.core.Scope()
    if program.state:
        run_paddle.load_weights(scope, program.state, path.with_suffix(".pdiparams"))
    return [program.step(scope, inputs, fetch) for _ in range(steps)]


def compare_with_differences(model: oarlock.Model, inputs: Arrays, scratch: Path) -> int:
    """Along a random direction for each float input and weight. Returns how many were compared."""
    dice = np.random.default_rng(1)

    def jitter(x: np.ndarray) -> np.ndarray:
        """Given elements are often tied, or at a kink."""
        moved = x * dice.uniform(0.99, 1, x.shape) + dice.uniform(1e-4, 1e-3, x.shape)
        return np.asarray(moved, x.dtype)

    inputs = {name: jitter(x) if is_float(x.dtype) else x for name, x in inputs.items()}
    wide_inputs = {
        name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in inputs.items()
    }
    wide = widened(model, scratch)
    wide.weights.update({name: jitter(x) for name, x in wide.weights.items() if is_float(x.dtype)})
    if not add_loss(wide, wide_inputs):
        return 0
    values = dict(wide.weights) | wide_inputs
    names = [name for name, x in values.items() if x.dtype == np.float64 and x.size]
    exact, compared = gradients(wide, wide_inputs, names, pipeline="none"), 0
    # A large loss swallows a small step.
    resolution = np.spacing(abs(wide.run(wide_inputs, pipeline="none")["loss"].item())) / STEP
    for name in names:
        direction = dice.normal(size=values[name].shape)
        want, coarse = (
            slope(wide, wide_inputs, name, direction, step) for step in (STEP, 3 * STEP)
        )
        terms = exact.get(name, 0) * direction
        tolerance = 1e-5 * np.abs(terms).sum() + 1e-6
        # Otherwise there is a jump or a pole nearby.
        if np.isfinite(want) and abs(want - coarse) + resolution < tolerance / 2:
            assert abs(terms.sum() - want) < tolerance, f"{name}: {terms.sum()}, not {want}"
            compared += 1
    return compared
