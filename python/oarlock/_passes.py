"""Rules and passes that are written in Python, and pipelines that hold them."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, overload

from oarlock import _core, _expr, _names
from oarlock._errors import Declined, Error, suggestion
from oarlock._expr import Expr
from oarlock._graph import Op, Value
from oarlock._records import Definition, Part
from oarlock._transaction import AtLimit
from oarlock._user_ops import UserOp

Goal: TypeAlias = Literal["training", "inference", "run"]
Function: TypeAlias = Callable[..., Any]
Pipeline: TypeAlias = "str | Pass | Function | Sequence[str | Pass | Function]"
# What a pipeline brings along.
Guest: TypeAlias = "Pass | UserOp"

# As Goal in ir/rewrite/rewriter.h.
GOALS = ["training", None, "inference", "run"]


class Source(Protocol):
    """The plugin that a pass comes from."""

    def find(self, name: str) -> Any: ...


class Pass:
    """A rule or a pass, as `@oarlock.rule` and `@oarlock.pass_` make them, for any pipeline."""

    def __init__(self, function: Function, definition: Definition) -> None:
        if _core.is_built_in(definition.name):
            raise Error(f"{definition.name} is the name of a built-in pass or pipeline")
        self.__doc__ = function.__doc__
        self.__wrapped__ = function
        self._definition = definition
        self._options: dict[str, Any] = {}
        self._plugin: Source | None = None

    @property
    def name(self) -> str:
        """Its function's, by which reports and `-p` know it."""
        return self._definition.name

    def with_options(self, /, **options: Any) -> Pass:
        """The same pass with other values for its function's keyword arguments."""
        known = self._definition.options or {}
        for name in options:
            if name not in known:
                raise TypeError(f"{self.name} has no option {name}{suggestion(name, known)}")
        other = object.__new__(Pass)
        other.__dict__ = copy.copy(self.__dict__)
        other._options = self._options | {k: _expr.plain(k, v) for k, v in options.items()}
        return other

    def __repr__(self) -> str:
        return f"<oarlock.Pass {self._text()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """For the workers of `regress`: a plugin's goes as its source, a plain rule as data."""
        definition, function, options = self._definition, self.__wrapped__, self._options
        if self._plugin:
            return self._plugin.find, (self.name,), {"_options": options}
        if definition.function is None:
            return object.__new__, (Pass,), self.__dict__ | {"__wrapped__": None}
        # pickle finds a function by its name, which the decorator has given to this object.
        module = sys.modules.get(function.__module__)
        if isinstance(getattr(module, function.__qualname__, None), Pass):
            function.__qualname__ += ".__wrapped__"
        goal = GOALS[definition.goal]
        if definition.pattern:
            return _rule, (function, goal, definition.max_error)
        changes = definition.changes_flags, definition.changes_results, definition.max_error
        return _pass, (function, goal, *changes), {"_options": options}

    def _text(self) -> str:
        def show(value: Any) -> str:
            if isinstance(value, list):
                return ",".join(map(show, value))
            if isinstance(value, str) and '"' in value:
                raise ValueError(f"an option cannot hold a double quote: {value!r}")
            return f'"{value}"' if isinstance(value, str) else str(value)

        options = ";".join(f"{name}={show(value)}" for name, value in self._options.items())
        return f"{self.name}{{{options}}}" if options else self.name


class Match:
    """What a rule's pattern has matched: `match[x]` is the Value of the placeholder or op `x`."""

    def __init__(self, op: Op, values: Mapping[Expr, int | None]) -> None:
        self._op = op
        self._values = values

    @property
    def op(self) -> Op:
        """The last op of the match, which the result replaces; of several roots, the first."""
        return self._op

    def __contains__(self, part: Expr) -> bool:
        """False for a choice of `op.either` that was not taken."""
        return self._values.get(part) is not None

    def __getitem__(self, part: Expr) -> Value:
        handle = self._values.get(part)
        if handle is None:
            raise KeyError(f"{part!r} has no part in this match")
        return Value(self._op._store, handle)


def _define(function: Function, goal: str | None, /, **fields: Any) -> Pass:
    if goal not in GOALS:
        raise ValueError(f"the goal is training, inference or run, not {goal!r}")
    most = fields["max_error"]
    given = fields.get("options", {}).get(most) if isinstance(most, str) else most
    if most is not None and not (isinstance(given, (int, float)) and 0 <= given < math.inf):
        raise ValueError(f"max_error is a number from 0 up, or an option with one, not {most!r}")
    summary = (inspect.getdoc(function) or "").partition("\n")[0].removesuffix(".")
    return Pass(function, Definition(function.__name__, summary, GOALS.index(goal), **fields))


def _parameters(function: object) -> list[inspect.Parameter]:
    if not inspect.isfunction(function):
        raise TypeError(f"expected a pipeline, a rule, a pass or a function, not {function!r}")
    return list(inspect.signature(function).parameters.values())


def _rule(function: Function, goal: str | None, max_error: float | None) -> Pass:
    names = [p for p in _parameters(function)[1:] if p.default is p.empty]
    answer = function(_expr.op, *(Expr(Part(name=each.name)) for each in names))
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise TypeError(f"the rule {function.__name__} must return a pattern and its replacement")
    parts, positions = _expr.pattern(answer[0])
    roots, result, scope = len(_expr.listed(answer[0])), answer[1], _names.scope.ops

    def replacement(given: Any, store: _core.Store | None) -> list[Part]:
        values = _expr.several(given, roots)._operands
        if len(values) != roots:
            raise TypeError(f"the pattern has {roots} root(s), and its replacement {len(values)}")
        return _expr.result(_expr.several(values) if roots > 1 else values[0], store, positions)

    if not callable(result):
        return _define(
            function, goal, pattern=parts, result=replacement(result, None), max_error=max_error
        )

    def call(store: _core.Store, root: int, values: list[int | None]) -> list[Part] | str:
        try:
            with _names.scope.of(scope):
                new = result(Match(Op(store, root), dict(zip(positions, values))))
        except Declined as declined:
            return str(declined)
        return "the rule gave no result" if new is None else replacement(new, store)

    return _define(function, goal, pattern=parts, function=call, max_error=max_error)


def _pass(
    function: Function,
    goal: str | None,
    changes_flags: bool,
    changes_results: bool,
    max_error: float | str | None,
) -> Pass:
    parameters = _parameters(function)
    if not parameters or any(p.default is p.empty for p in parameters[1:]):
        raise TypeError(
            f"the pass {function.__name__} must take the model, and then only options with "
            "defaults; a rule needs @oarlock.rule"
        )
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError(f"the pass {function.__name__} must be a plain function")
    defaults = {p.name: _expr.plain(p.name, p.default) for p in parameters[1:]}
    scope = _names.scope.ops

    def call(model: object, **options: Any) -> None:
        with _names.scope.of(scope), contextlib.suppress(AtLimit):
            function(model, **options)

    changes = {"changes_flags": changes_flags, "changes_results": changes_results}
    return _define(function, goal, function=call, options=defaults, max_error=max_error, **changes)


@overload
def rule(
    function: Function, /, *, goal: Goal | None = None, max_error: float | None = None
) -> Pass: ...
@overload
def rule(
    *, goal: Goal | None = None, max_error: float | None = None
) -> Callable[[Function], Pass]: ...
def rule(
    function: Function | None = None, /, *, goal: Goal | None = None, max_error: float | None = None
) -> Pass | Callable[[Function], Pass]:
    """Makes a rule of `function(op, x, ...)`, which returns a pattern and its replacement.

    The function is called once, here, with `oarlock.op` and a placeholder for each further
    argument. The replacement is an expression, or a function from a Match to one, which may raise
    Declined. The goal decides what a rewrite may give up, as `{for=GOAL}` does in a pipeline.
    For several roots, the pattern and the replacement are tuples. With `max_error` it is lossy:
    all its rewrites together may move each output by that part of its norm.
    """
    make = functools.partial(_rule, goal=goal, max_error=max_error)
    return make if function is None else make(function)


@overload
def pass_(
    function: Function,
    /,
    *,
    goal: Goal | None = None,
    changes_flags: bool = False,
    changes_results: bool = False,
    max_error: float | str | None = None,
) -> Pass: ...
@overload
def pass_(
    *,
    goal: Goal | None = None,
    changes_flags: bool = False,
    changes_results: bool = False,
    max_error: float | str | None = None,
) -> Callable[[Function], Pass]: ...
def pass_(
    function: Function | None = None,
    /,
    *,
    goal: Goal | None = None,
    changes_flags: bool = False,
    changes_results: bool = False,
    max_error: float | str | None = None,
) -> Pass | Callable[[Function], Pass]:
    """Makes a pass of `function(model, option=default, ...)`, which edits the model.

    An option has the type of its default: a bool, a number, a string, or a list of one of them.
    With `changes_results` it is meant to change what the model computes, and is not checked.
    With `max_error`, a number or the name of an option, it is lossy, and is checked for moving no
    output by more than that part of its norm.
    """
    make = functools.partial(
        _pass,
        goal=goal,
        changes_flags=changes_flags,
        changes_results=changes_results,
        max_error=max_error,
    )
    return make if function is None else make(function)


def definitions(guests: Iterable[Guest], lend: Callable[[_core.Store], object]) -> list[Definition]:
    """For the extension. `lend` makes the model that a pass's function gets."""

    def bind(definition: Definition) -> Definition:
        function = definition.function
        if definition.pattern or function is None:
            return definition
        return definition._replace(function=lambda store, options: function(lend(store), **options))

    named: dict[str, Definition] = {}
    ops: list[UserOp] = []
    for each in guests:
        if isinstance(each, UserOp):
            ops += [] if each in ops else [each]
        elif named.setdefault(each.name, each._definition) is not each._definition:
            raise Error(f"two different passes are named {each.name}")
    given = {each.name for each in ops}
    ops += [each for name, each in _names.scope.ops.items() if name not in given]
    return [*map(bind, named.values()), *(Definition("", "", 0, user_op=each) for each in ops)]


def resolve(*parts: Pipeline | None) -> tuple[str, list[Guest]]:
    """The pipeline as a string, which is empty for None, and what in it is Python's."""
    texts = []
    guests: dict[int, Guest] = {}
    for part in parts:
        for item in _expr.listed(part):
            if isinstance(item, str):
                texts.append(item)
            elif isinstance(item, UserOp):
                texts.append(f"fuse{{ops={item.name}}}")
                guests[id(item)] = item
            elif part is not None:
                made = guests.get(id(item), item)
                made = made if isinstance(made, Pass) else _pass(item, None, False, False, None)
                guests[id(item)] = made
                texts.append(made._text())
    # Those that it names go along, since another thread or process would not find them.
    words = {
        word
        for part in parts
        for item in _expr.listed(part)
        if isinstance(item, str)
        for word in re.findall(r"\w+", item)
    }
    given = {each.name for each in guests.values() if isinstance(each, UserOp)}
    named = [each for name, each in _names.scope.ops.items() if name in words - given]
    return "" if parts == (None,) else ",".join(texts) or "none", [*guests.values(), *named]
