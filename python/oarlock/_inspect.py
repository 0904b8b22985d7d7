"""diff, view and bisect. Their results have the fields of the commands' JSON."""

from __future__ import annotations

import dataclasses
import html
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from oarlock import _arrays, _passes, _reproducer
from oarlock._arguments import Path, Shapes, bounded, path_text, seconds
from oarlock._errors import Error, warn

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from oarlock._model import Model

T = TypeVar("T")


def record(kind: type[T], data: Mapping[str, Any], **fields: Any) -> T:
    """A dataclass from a JSON object, but for the fields that are given."""
    names = [each.name for each in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: fields[name] if name in fields else data[name] for name in names})


def _optional(kind: type[T], data: Mapping[str, Any] | None) -> T | None:
    return None if data is None else record(kind, data)


def _model(given: Model | Path) -> Model:
    from oarlock._model import Model, load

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


class View:
    """From `Model.view`. A notebook shows its picture or, if it has a pipeline, its page.

    The picture and the page need Graphviz's `dot`.
    """

    def __init__(
        self,
        model: Model,
        pipeline: _passes.Pipeline | None,
        around: str | None,
        radius: int,
        shapes: Shapes | None,
    ) -> None:
        self._model = model
        self._pipeline, passes = _passes.resolve(pipeline)
        self._arguments = (
            self._pipeline,
            _passes.definitions(passes),
            around or "",
            bounded("radius", radius, 0, 2**31 - 1),
            dict(shapes or {}),
        )

    def svg(self) -> str:
        """The graph after the pipeline, or the ops around a name."""
        return self._draw("svg")

    def dot(self) -> str:
        """The same in Graphviz's language."""
        return self._draw("dot")

    def html(self) -> str:
        """One page that works offline, with the graph, each rewrite and the memory plan."""
        return self._draw("html")

    def save(self, path: Path) -> None:
        """Writes an .html, .svg or .dot file."""
        format = os.path.splitext(path)[1][1:].lower()
        if format not in ("html", "svg", "dot"):
            raise Error(f"{os.fspath(path)}: the name must end in .html, .svg or .dot")
        self._model._store.write_report(path_text(path), self._draw(format))

    def _draw(self, format: str) -> str:
        text, notes = self._model._intact().view(format, *self._arguments)
        warn(notes, stacklevel=4)
        return text

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if not self._pipeline:
            return {"image/svg+xml": self.svg()}
        style = "width: 100%; height: 640px; border: 0"
        page = html.escape(self.html())
        frame = f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        return {"text/html": frame}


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
        _passes.definitions(passes),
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
