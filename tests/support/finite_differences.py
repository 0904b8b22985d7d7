"""Checks gradient ops against central differences of their forward ops, in f64.

Stock Paddle makes the gradient op and computes the forward one. Its gradient kernels play no part.
"""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from support import run_paddle
from support.builder import Builder
from support.descs import Lod, Value, array_of
from support.op_check import EMPTY, Op, Trial, set_variable

STEP = 1e-6


@dataclasses.dataclass
class Differentiable:
    case: Op  # Its `grad` names every input that has a gradient.
    # Gives the first output from the inputs in `grad`, where Paddle is wrong or has no f64.
    forward: Callable[..., np.ndarray] | None = None
    # The type and attributes of an op that Paddle has dropped, and that means what `case` does.
    dropped: tuple[str, dict[str, Any]] | None = None


def widened(value: Value) -> Value:
    array = array_of(value)
    array = array.astype(np.float64) if array.dtype.kind == "f" else array
    return Lod(array, value.levels) if isinstance(value, Lod) else array


def central_differences(function: Callable[[], float], x: np.ndarray) -> np.ndarray:
    """The slopes of a function that reads `x`, which is changed and put back."""
    slopes = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        middle = x[index]
        x[index] = middle + STEP
        above = function()
        x[index] = middle - STEP
        slopes[index] = (above - function()) / (2 * STEP)
        x[index] = middle
    return slopes


def in_paddle(trial: Trial, values: dict[str, Value], names: list[str]) -> Callable[[], list[Any]]:
    """A function that gives those results for what `values` holds at the time."""
    inputs = {slot: [values[name] for name in each] for slot, each in trial.inputs.items()}
    desc = Trial(dataclasses.replace(trial.case, inputs=inputs, grad=())).desc

    def forward() -> list[Any]:
        scope = run_paddle.core.Scope()
        for name in itertools.chain(*trial.inputs.values()):
            set_variable(scope.var(name), values[name])
        run_paddle.execute(desc, scope)
        return [np.array(scope.var(name).get_tensor()) for name in names]

    return forward


def whole_trial(op: Differentiable) -> Trial:
    """The op and its gradient op, with the differences as the values to expect."""
    trial = Trial(dataclasses.replace(op.case, grad=()))
    trial.case, trial.compares_lod = op.case, False
    trial.append_gradient()
    if op.dropped:
        kind, attrs = op.dropped
        operands = {"X": "X.0", "Out@GRAD": "Out.out0@GRAD"}
        trial.ops = [Builder().op(f"{kind}_grad", operands, {"X@GRAD": "X.0@GRAD"}, **attrs)]
    values = {name: widened(value) for name, value in trial.operands.items()}
    sources = [name for slot in op.case.grad for name in trial.inputs[slot]]
    results = [name for name in trial.results if f"{name}@GRAD" in values]
    if function := op.forward:
        results = results[:1]
        forward = lambda: [function(*(array_of(values[name]) for name in sources))]  # noqa: E731
    else:
        forward = in_paddle(trial, values, results)

    def loss() -> float:
        weights = (array_of(values[f"{name}@GRAD"]) for name in results)
        return sum((y.ravel() * weight.ravel()).sum() for y, weight in zip(forward(), weights))

    trial.expected = {} if op.dropped else {results[0]: forward()[0].astype(np.float32)}
    for name in sources:
        slopes = central_differences(loss, array_of(values[name]))
        trial.expected[f"{name}@GRAD"] = slopes.astype(np.float32)
    for name in trial.written():
        trial.results.setdefault(name, trial.expected.get(name, np.zeros(0, np.float32)))
    return trial


def without(trial: Trial, absent: Sequence[str], placeholder: bool) -> Trial:
    """An unwanted gradient is a placeholder, or else, outside a list, an empty slot."""
    part = copy.copy(trial)
    part.ops = copy.deepcopy(trial.ops)
    part.case = dataclasses.replace(trial.case, attrs={**trial.case.attrs, "absent": absent})
    part.expected = {name: value for name, value in trial.expected.items() if name not in absent}
    for slot in part.ops[-1].outputs:
        names = [EMPTY if name in absent else name for name in slot.arguments]
        slot.arguments[:] = names if placeholder or names != [EMPTY] else []
    return part


def with_each_subset_absent(trial: Trial) -> Iterator[Trial]:
    """Of a long list, such as the weights of rnn: all, or each one alone."""
    slots = [[f"{name}@GRAD" for name in trial.inputs[slot]] for slot in trial.case.grad]
    names = list(itertools.chain(*slots))
    groups = slots if len(names) > 4 else [[name] for name in names]
    subsets = [
        list(itertools.chain(*chosen))
        for count in range(len(groups) + 1)
        for chosen in itertools.combinations(groups, count)
    ]
    subsets += [[name] for name in names if [name] not in subsets]
    for absent in subsets:
        for placeholder in (False, True) if absent else (False,):
            if (part := without(trial, absent, placeholder)).expected:
                yield part
