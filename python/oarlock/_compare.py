"""Compares the values of two models."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field

from oarlock import _arrays
from oarlock._arguments import Path, bounded
from oarlock._model import Model, load
from oarlock._reports import record


@dataclass(frozen=True)
class ComparedValue:
    """A value of the second model. The errors are those of its worst batch."""

    name: str
    type: str
    op_type: str
    block: int
    op: int
    depth: int
    error: float
    """The L2 norm of the difference, over that of the first model's value."""
    largest: float
    overflows: int
    """How many elements should be finite, and are not."""
    own_error: float | None
    """The error if its operands are right. None if their type cannot hold them."""
    overflows_first: bool


@dataclass(frozen=True)
class Comparison:
    """It prints as `oarlock compare` does."""

    error: float
    """That of the worst output, which `output` names."""
    output: str
    batches: int
    unmatched: int
    values: list[ComparedValue] = field(repr=False)
    worst: list[ComparedValue] = field(repr=False)
    """Those whose ops add an error, an overflow first and then the largest."""
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def _number(given: float | None) -> float:
    return math.inf if given is None else given


def compare(a: Model | Path, b: Model | Path, inputs: _arrays.Data, *, seed: int = 0) -> Comparison:
    """Runs both on `inputs`, which is a batch, several, or a path, and compares values by name."""
    first, second = (each if isinstance(each, Model) else load(each) for each in (a, b))
    encoded, text = first._intact().compare(
        second._intact(), _arrays.to_batches(inputs, first._input_types()), bounded("seed", seed, 0)
    )
    data = json.loads(encoded)
    values = [
        record(
            ComparedValue,
            each,
            error=_number(each["error"]),
            largest=_number(each["largest"]),
            own_error=None if each["inherits_overflow"] else _number(each["own_error"]),
        )
        for each in data["values"]
    ]
    worst = [values[index] for index in data["worst"]]
    error = _number(data["error"])
    return record(Comparison, data, error=error, values=values, worst=worst, _text=text.rstrip())
