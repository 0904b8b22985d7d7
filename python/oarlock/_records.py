"""The plain data that the extension reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from oarlock._arrays import Raw


class Part(NamedTuple):
    """A node of a pattern or a result, as in ir/match/node.h. Operands are earlier parts."""

    kind: str = "any"
    types: Sequence[str] = ()
    operands: Sequence[int] = ()
    slots: Sequence[tuple[str, int]] = ()
    attrs: dict[str, Any] = {}  # noqa: RUF012
    free_attrs: str = ""
    own_attrs: bool = False
    any_inputs: bool = False
    shared: bool = False
    shape: list[int] | None = None
    dtype: str | None = None
    number: float | None = None
    tolerance: float = 0.0
    array: Raw | None = None
    value: int | None = None  # The handle of a value of the model.
    matched: int | None = None  # The position of a part of the rule's pattern.
    user_op: Any = None  # The UserOp, if the op is a user's.
    results: Sequence[tuple[str, int]] = ()  # Those that an op must have, or the one that this is.
    name: str = ""  # Of a weight.
    line: str = ""
    expr: Any = None  # What it was made from, by which a transaction knows it again.


class Definition(NamedTuple):
    """A pass, or a user's op. A rule has a pattern, and a result or a function."""

    name: str
    summary: str
    goal: int
    changes_flags: bool = False
    pattern: Sequence[Part] = ()
    result: Sequence[Part] = ()
    function: Callable[..., Any] | None = None
    options: dict[str, Any] | None = None
    changes_results: bool = False
    user_op: Any = None
    max_error: float | str | None = None  # Or the option that holds it.


class Settings(NamedTuple):
    """What running and planning share."""

    pipeline: str
    definitions: list[Definition]
    fetch: list[str]
    memory_budget: str
