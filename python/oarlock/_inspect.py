"""diff and bisect. Their results have the fields of the commands' JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from oarlock import _arrays, _passes, _reproducer
from oarlock._arguments import Path, bounded, path_text, seconds
from oarlock._model import Model, definitions, load
from oarlock._reports import record

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

T = TypeVar("T")


def _optional(kind: type[T], data: Mapping[str, Any] | None) -> T | None:
    return None if data is None else record(kind, data)


def _model(given: Model | Path) -> Model:
    return given if isinstance(given, Model) else load(given)


@dataclass(frozen=True)
class Side:
    """An op, by its type and position, or a variable, by its name, in one of the programs."""

    name: str
    block: int
    position: int | None
    text: str


@dataclass(frozen=True)
class Change:
    """`what` is "attribute", "operand", "type", "flag", "weight" and so on; `name` says which."""

    what: str
    name: str
    a: str
    b: str
    detail: str


@dataclass(frozen=True)
class Difference:
    """`kind` is "added", "removed" or "changed", and `subject` is "op" or "variable"."""

    kind: str
    subject: str
    a: Side | None
    b: Side | None
    changes: list[Change]


@dataclass(frozen=True)
class Diff:
    """It is true if there is a difference, and prints as `oarlock diff` does."""

    equal: bool
    added: int
    removed: int
    changed: int
    same_ops: int
    differences: list[Difference] = field(repr=False)
    notes: list[str]
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return not self.equal

    def __str__(self) -> str:
        return self._text


def diff(a: Model | Path, b: Model | Path, *, weights: bool = True) -> Diff:
    """Compares two models or files by structure: ops, attributes, types, flags and weights."""
    encoded, text = _model(a)._intact().diff(_model(b)._intact(), bool(weights))
    data = json.loads(encoded)
    differences = [
        record(
            Difference,
            each,
            a=_optional(Side, each["a"]),
            b=_optional(Side, each["b"]),
            changes=[record(Change, change) for change in each["changes"]],
        )
        for each in data["differences"]
    ]
    return record(Diff, data, differences=differences, _text=text.rstrip())


@dataclass(frozen=True)
class Deviation:
    """How far a value is from what it should be. `error` is None for a NaN or another type."""

    value: str
    error: float | None
    beyond_rounding: bool
    text: str


@dataclass(frozen=True)
class Fault:
    """The rewrite or in-place decision at fault. `before` and `after` have a line for each op."""

    kind: str
    message: str
    pass_name: str
    pattern: str
    number: int
    block: int
    op: int
    before: list[str]
    after: list[str]
    there: Deviation | None
    at_output: Deviation | None


@dataclass(frozen=True)
class Reproducer:
    """`command` is for a shell in any folder."""

    folder: str
    ops: int
    command: str


@dataclass(frozen=True)
class Bisection:
    """It is true if a fault was found, and prints as `oarlock bisect` does."""

    pipeline: str
    rewrites: int
    fault: Fault | None
    reproducer: Reproducer | None
    notes: list[str]
    unjudged: dict[int, str]
    """By number, the rewrites before the fault that could not be judged, and why."""
    _text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.fault is not None

    def __str__(self) -> str:
        return self._text


def bisect(
    model: Model | Path,
    pipeline: _passes.Pipeline | None = None,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    steps: int = 1,
    seed: int = 0,
    timeout: float = 10,
    output: Path | None = None,
) -> Bisection:
    """Finds the one rewrite that gives a wrong result, an invalid program, a crash or a hang.

    Passes run in child processes, for at most `timeout` seconds each. With `output`, it shrinks the
    program and writes a reproducer to that folder. The model does not change.
    """
    subject = _model(model)
    text, passes = _passes.resolve(pipeline)
    encoded, report = subject._intact().bisect(
        definitions(passes),
        pipeline=text,
        inputs=_arrays.to_raws({} if inputs is None else inputs, subject._input_types()),
        steps=bounded("steps", steps, 1),
        seed=bounded("seed", seed, 0),
        timeout=seconds(timeout),
        output=path_text(output),
        plugins=[] if output is None else _reproducer.plugins_of(passes),
    )
    data = json.loads(encoded)
    reproducer = _optional(Reproducer, data["reproducer"])
    fault = data["fault"] and record(
        Fault,
        data["fault"],
        pass_name=data["fault"]["pass"],
        there=_optional(Deviation, data["fault"]["there"]),
        at_output=_optional(Deviation, data["fault"]["at_output"]),
    )
    unjudged = {each["rewrite"]: each["reason"] for each in data["unjudged"]}
    return record(
        Bisection,
        data,
        fault=fault,
        reproducer=reproducer,
        unjudged=unjudged,
        _text=report.rstrip(),
    )
