"""Rules and passes that are written in Python, and pipelines that hold them."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, overload

from oarlock import _core, _expr
from oarlock._errors import Declined, Error, suggestion
from oarlock._expr import Expr
from oarlock._graph import Op, Value
from oarlock._records import Definition, Part

Goal: TypeAlias = Literal["training", "inference", "run"]
Function: TypeAlias = Callable[..., Any]
Pipeline: TypeAlias = "str | Pass | Function | Sequence[str | Pass | Function]"

# As Goal in ir/rewrite/rewriter.h.
GOALS = ["training", None, "inference", "run"]


class Source(Protocol):
    """The plugin that a pass comes from."""

    def find(self, name: str) -> Pass: ...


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
            return _rule, (function, goal)
        return _pass, (function, goal, definition.changes_flags), {"_options": options}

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
        """The last op of the match, which the result replaces."""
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
    summary = (inspect.getdoc(function) or "").partition("\n")[0].removesuffix(".")
    return Pass(function, Definition(function.__name__, summary, GOALS.index(goal), **fields))


def _parameters(function: object) -> list[inspect.Parameter]:
    if not inspect.isfunction(function):
        raise TypeError(f"expected a pipeline, a rule, a pass or a function, not {function!r}")
    return list(inspect.signature(function).parameters.values())


def _rule(function: Function, goal: str | None) -> Pass:
    names = [p for p in _parameters(function)[1:] if p.default is p.empty]
    answer = function(_expr.op, *(Expr(Part()) for _ in names))
    if not isinstance(answer, tuple) or len(answer) != 2:
        raise TypeError(f"the rule {function.__name__} must return a pattern and its replacement")
    parts, positions = _expr.pattern(answer[0])
    result = answer[1]
    if not callable(result):
        return _define(function, goal, pattern=parts, result=_expr.result(result, None, positions))

    def call(store: _core.Store, root: int, values: list[int | None]) -> list[Part] | str:
        try:
            new = result(Match(Op(store, root), dict(zip(positions, values))))
        except Declined as declined:
            return str(declined)
        if new is None:
            return "the rule gave no result"
        return _expr.result(new, store, positions)

    return _define(function, goal, pattern=parts, function=call)


def _pass(function: Function, goal: str | None, changes_flags: bool) -> Pass:
    parameters = _parameters(function)
    if not parameters or any(p.default is p.empty for p in parameters[1:]):
        raise TypeError(
            f"the pass {function.__name__} must take the model, and then only options with "
            "defaults; a rule needs @oarlock.rule"
        )
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError(f"the pass {function.__name__} must be a plain function")
    defaults = {p.name: _expr.plain(p.name, p.default) for p in parameters[1:]}
    return _define(function, goal, changes_flags=changes_flags, function=function, options=defaults)


@overload
def rule(function: Function, /, *, goal: Goal | None = None) -> Pass: ...
@overload
def rule(*, goal: Goal | None = None) -> Callable[[Function], Pass]: ...
def rule(
    function: Function | None = None, /, *, goal: Goal | None = None
) -> Pass | Callable[[Function], Pass]:
    """Makes a rule of `function(op, x, ...)`, which returns a pattern and its replacement.

    The function is called once, here, with `oarlock.op` and a placeholder for each further
    argument. The replacement is an expression, or a function from a Match to one, which may raise
    Declined. The goal decides what a rewrite may give up, as `{for=GOAL}` does in a pipeline.
    """
    return functools.partial(_rule, goal=goal) if function is None else _rule(function, goal)


@overload
def pass_(
    function: Function, /, *, goal: Goal | None = None, changes_flags: bool = False
) -> Pass: ...
@overload
def pass_(
    *, goal: Goal | None = None, changes_flags: bool = False
) -> Callable[[Function], Pass]: ...
def pass_(
    function: Function | None = None, /, *, goal: Goal | None = None, changes_flags: bool = False
) -> Pass | Callable[[Function], Pass]:
    """Makes a pass of `function(model, option=default, ...)`, which edits the model.

    An option has the type of its default: a bool, a number, a string, or a list of one of them.
    """
    make = functools.partial(_pass, goal=goal, changes_flags=changes_flags)
    return make if function is None else make(function)


def definitions(passes: Iterable[Pass], lend: Callable[[_core.Store], object]) -> list[Definition]:
    """For the extension. `lend` makes the model that a pass's function gets."""

    def bind(definition: Definition) -> Definition:
        function = definition.function
        if definition.pattern or function is None:
            return definition
        return definition._replace(function=lambda store, options: function(lend(store), **options))

    named: dict[str, Definition] = {}
    for each in passes:
        if named.setdefault(each.name, each._definition) is not each._definition:
            raise Error(f"two different passes are named {each.name}")
    return [bind(definition) for definition in named.values()]


def resolve(*parts: Pipeline | None) -> tuple[str, list[Pass]]:
    """The pipeline as a string, which is empty for None, and the passes in it that are Python's."""
    texts = []
    passes: dict[int, Pass] = {}
    for part in parts:
        for item in _expr.listed(part):
            if isinstance(item, str):
                texts.append(item)
            elif part is not None:
                if id(item) not in passes:
                    passes[id(item)] = item if isinstance(item, Pass) else _pass(item, None, False)
                texts.append(passes[id(item)]._text())
    return "" if parts == (None,) else ",".join(texts) or "none", list(passes.values())
