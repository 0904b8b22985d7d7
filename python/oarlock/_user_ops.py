"""Ops that users define, by a body of other ops or by a shape function and an implementation."""

from __future__ import annotations

import functools
import inspect
import numbers
import operator
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, overload

from oarlock import _arrays, _core, _dims, _expr, _names
from oarlock._arguments import Names, names
from oarlock._errors import Error, caller, line_of
from oarlock._expr import Expr
from oarlock._records import Part

if TYPE_CHECKING:
    import numpy as np

Function: TypeAlias = Callable[..., Any]
# An element type and dimensions, each None if it is unknown.
Known: TypeAlias = tuple[str | None, list[int] | None]

_SAMPLES = {"bool": False, "int": 0, "float": 0.0, "str": ""}
_tracing = threading.local()


class Source(Protocol):
    """The plugin that an op comes from."""

    def find(self, name: str) -> Any: ...


class _Undecided(BaseException):
    """A body has asked for what is not yet known. Its `except Exception` must not catch that."""


class _Sizes(Sequence[int]):
    """A shape that gives only what is known, so that no body takes an open size for a number."""

    def __init__(self, slot: str, dims: tuple[_dims.Dim, ...]) -> None:
        self._slot, self._dims = slot, dims

    def __len__(self) -> int:
        return len(self._dims)

    def __getitem__(self, axis: Any) -> Any:
        if isinstance(axis, slice):
            return tuple(self[each] for each in range(len(self))[axis])
        if self._dims[axis].number is None:
            raise _Undecided(f"it reads the size of axis {axis} of {self._slot}, which is open")
        return self._dims[axis].number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)


class _Operand(Expr):
    """As a body sees it."""

    def __init__(self, slot: str, known: Known) -> None:
        super().__init__(Part())
        self._slot, self._known = slot, known
        self._asked = False

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return _arrays.numpy_type(self._ask(0, "element type"))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def shape(self) -> Sequence[Any]:
        return _Sizes(self._slot, _dims.from_elements(self._ask(1, "rank")) or ())

    def _ask(self, index: int, what: str) -> Any:
        self._asked = True
        if self._known[index] is None:
            raise _Undecided(f"the {what} of {self._slot} is unknown")
        return self._known[index]


class _ShapeOperand(_Operand):
    """As a shape function sees it: an open size is a Dim."""

    @property
    def shape(self) -> Sequence[Any]:
        dims = _dims.from_elements(self._ask(1, "rank")) or ()
        return tuple(dim if dim.number is None else dim.number for dim in dims)


class _Input(NamedTuple):
    parameter: str
    slot: str
    mark: str  # "?" if it is optional, and "*" for a list.


def _sample(parameter: inspect.Parameter, op: str) -> Any:
    """A value of the attribute's kind: its default, unless an annotation says more."""
    annotation = parameter.annotation
    text = annotation.__name__ if annotation in (bool, int, float, str) else str(annotation)
    word = next((word for word in _SAMPLES if text.rstrip("], .").endswith(word)), None)
    if parameter.default is parameter.empty:
        if word is None:
            raise TypeError(f"give the attribute {parameter.name} of {op} a default or a type")
        return _SAMPLES[word] if text == word else [_SAMPLES[word]]
    value = _expr.attribute(parameter.name, parameter.default)
    if word == "float":
        return [float(each) for each in value] if isinstance(value, list) else float(value)
    return value


class UserOp:
    """An op, as `@oarlock.define_op` makes it. Calling it gives an Expr, as `op.relu` does.

    In a pipeline it stands for `fuse{ops=NAME}`.
    """

    def __init__(
        self,
        function: Function,
        inputs: Names | None,
        outputs: Names | None,
        shapes: Function | None,
    ) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"an op is defined by a function, not by {function!r}")
        self.__doc__, self.__wrapped__ = function.__doc__, function
        self._name = function.__name__
        self._arguments = {"inputs": inputs, "outputs": outputs, "shapes": shapes}
        self._outputs = None if outputs is None else names(outputs)
        self._shapes = shapes
        self._code: Function | None = function if shapes else None
        self._plugin: Source | None = None
        self._scope = _names.scope.ops
        self._made: _core.UserOp | None = None
        self._bodies: dict[str, list[Part] | str] = {}

        parameters = list(inspect.signature(function).parameters.values())[0 if shapes else 1 :]
        self.__signature__ = inspect.Signature(parameters)
        self._inputs: list[_Input] = []
        self._defaults: dict[str, Any] = {}
        self._required: dict[str, Any] = {}
        for each in parameters:
            if each.kind is each.VAR_KEYWORD:
                raise TypeError(f"{self._name} must name each of its attributes")
            if each.kind is each.VAR_POSITIONAL or each.default is None:
                self._inputs.append(
                    _Input(each.name, each.name, "?" if each.default is None else "*")
                )
            elif each.default is each.empty and each.kind is not each.KEYWORD_ONLY:
                self._inputs.append(_Input(each.name, each.name, ""))
            else:
                attrs = self._required if each.default is each.empty else self._defaults
                attrs[each.name] = _sample(each, self._name)
        slots = [each.slot for each in self._inputs] if inputs is None else names(inputs)
        if len(slots) != len(self._inputs):
            raise TypeError(f"{self._name} has {len(self._inputs)} operands, not {len(slots)}")
        self._inputs = [each._replace(slot=slot) for each, slot in zip(self._inputs, slots)]
        for words in [self._name], slots, ["Out"] if self._outputs is None else self._outputs:
            if len(set(words)) < len(words) or not all(map(str.isidentifier, words)):
                raise ValueError(f"{', '.join(words)}: each name must be an identifier, used once")
        self._scope[self._name] = self

    @classmethod
    def _over(cls, native: _core.UserOp) -> UserOp:
        """One that a model holds."""
        self = object.__new__(cls)
        self._made, self._name, self._shapes, self._plugin = native, native.name(), None, None
        self._inputs = [
            _Input(slot.rstrip("?*"), slot.rstrip("?*"), slot[len(slot.rstrip("?*")) :])
            for slot in self._schema[1].interface["inputs"]
        ]
        return self

    @property
    def name(self) -> str:
        """Its function's. That is also the type of the op, unless the name is taken."""
        return self._name

    def __call__(self, *operands: Any, **named: Any) -> Expr:
        if self in _tracing.__dict__.get("ops", ()):
            raise Error(f"the body of {self.name} uses {self.name} itself ({caller()})")
        if self._made is None:
            self._count_outputs()  # Raises what is wrong with the body.
        type, schema = self._schema
        slots = {each.parameter: each.slot for each in self._inputs}
        for name, value in named.items():
            self._check_kind(name, value, schema.interface["attrs"].get(name, {}).get("kind"))
        while operands and operands[-1] is None:
            operands = operands[:-1]
        named = {slots.get(name, name): value for name, value in named.items()}
        return _expr.operation({type: schema}, True, *operands, **named)._change(user_op=self)

    def implementation(self, function: Function) -> Function:
        """A decorator for what runs on the CPU in place of the body. `check` compares the two.

        The function takes arrays and the attributes, under the names that the body has for them,
        and returns an array for each result.
        """
        self._code = function
        self._implement(self._native, function)
        return function

    def __repr__(self) -> str:
        return f"<oarlock.UserOp {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """For the workers of `regress`."""
        if self._plugin:
            return self._plugin.find, (self.name,)
        function = self.__wrapped__
        # pickle finds a function by its name, which the decorator has given to this object.
        if getattr(sys.modules.get(function.__module__), function.__qualname__, None) is self:
            function.__qualname__ += ".__wrapped__"
        return _restore, (function, self._arguments, self._code)

    def _check_kind(self, name: str, value: Any, kind: str | None) -> None:
        whole = kind in ("int", "long", "ints", "longs", "bool", "bools") and value is not ...
        if whole and any(isinstance(each, float) and each % 1 for each in _expr.listed(value)):
            raise TypeError(f"{name} of {self.name} takes integers, as its default is one: {value}")

    @functools.cached_property
    def _schema(self) -> tuple[str, _names.Schema]:
        return next(iter(_names.read_schemas(self._native.interface()).items()))

    @property
    def _native(self) -> _core.UserOp:
        """Made at its first use, when all that the body names has been defined."""
        if self._made:
            return self._made
        try:
            count, final = self._count_outputs(), True
        except Exception:  # It is raised again where the body is used.
            count, final = 1, False
        outputs = self._outputs or (["Out"] if count == 1 else [f"Out{i}" for i in range(count)])
        native = _core.user_op(
            self.name,
            line_of(self.__wrapped__.__code__),
            " ".join(each.slot + each.mark for each in self._inputs),
            " ".join(outputs),
            self._defaults,
            self._required,
        )
        if self._shapes:
            native.set_shapes(functools.partial(self._types, len(outputs)))
        else:
            native.set_body(functools.partial(self._body, len(outputs)))
        if self._code:
            self._implement(native, self._code)
        if final:  # Of two threads, the first counts.
            native = self._made = self.__dict__.setdefault("_first", native)
        return native

    def _count_outputs(self) -> int:
        if self._outputs is not None or self._shapes:
            return len(self._outputs or ["Out"])
        attrs = self._required | self._defaults
        try:
            return len(_expr.listed(self._trace(attrs, [[(None, None)]] * len(self._inputs))[0]))
        except _Undecided:
            return self._count_for_cubes(attrs)
        except Exception:
            if not self._required:  # Otherwise it may be the samples that are wrong.
                raise
        return 1

    def _count_for_cubes(self, attrs: dict[str, Any]) -> int:
        for rank in 4, 2, 3, 1:
            try:
                cubes: list[list[Known]] = [[("f32", [8] * rank)]] * len(self._inputs)
                return len(_expr.listed(self._trace(attrs, cubes)[0]))
            except Error:
                raise
            except Exception:
                continue
        return 1

    def _call(self, function: Function, operands: list[list[Any]], attrs: dict[str, Any]) -> Any:
        positional, named = [], {}
        for each, given in zip(self._inputs, operands):
            if each.mark == "?":
                named[each.parameter] = given[0] if given else None
            else:
                positional += given
        return function(*positional, **named, **attrs)

    def _trace(self, attrs: dict[str, Any], types: list[list[Known]]) -> tuple[Any, list[_Operand]]:
        operands = [
            [_Operand(each.slot, known) for known in slot]
            for each, slot in zip(self._inputs, types)
        ]
        tracing = _tracing.__dict__.setdefault("ops", [])
        tracing.append(self)
        try:
            with _names.scope.of(self._scope):
                answer = self._call(functools.partial(self.__wrapped__, _expr.op), operands, attrs)
        finally:
            tracing.pop()
        if answer is None or not _expr.listed(answer):
            line = line_of(self.__wrapped__.__code__)
            raise Error(f"the body of {self.name} must return its results ({line})")
        return answer, [operand for slot in operands for operand in slot]

    def _body(
        self, count: int, attrs: dict[str, Any], types: list[list[Known]]
    ) -> list[Part] | str:
        """Kept, so that an op in a model does not change with the globals that its body reads."""
        general, exact = repr((attrs, [len(slot) for slot in types])), repr((attrs, types))
        if known := self._bodies.get(general) or self._bodies.get(exact):
            return known
        try:
            answer, operands = self._trace(attrs, types)
        except _Undecided as undecided:
            return str(undecided)
        positions: dict[Expr, int] = {operand: i for i, operand in enumerate(operands)}
        parts = _expr.result(_expr.several(answer, count), None, positions)
        self._bodies[exact if any(operand._asked for operand in operands) else general] = parts
        return parts

    def _types(self, count: int, attrs: dict[str, Any], types: list[list[Known]]) -> Any:
        assert self._shapes
        operands = [
            [_ShapeOperand(each.slot, known) for known in slot]
            for each, slot in zip(self._inputs, types)
        ]
        try:
            answer = self._call(self._shapes, operands, attrs)
            return [_result_type(each) for each in (answer if count > 1 else [answer])]
        except _Undecided as undecided:
            return str(undecided)

    def _implement(self, native: _core.UserOp, function: Function) -> None:
        code = getattr(function, "__code__", None)
        line = line_of(code) if code else caller()

        def run(attrs: dict[str, Any], raws: list[list[_arrays.Raw]], types: list[str]) -> Any:
            import numpy as np

            arrays = [[_arrays.from_raw(raw) for raw in slot] for slot in raws]
            with np.errstate(all="ignore"):  # As in any kernel, a NaN is just a value.
                answer = self._call(function, arrays, attrs)
                results = list(answer) if isinstance(answer, tuple | list) else [answer]
                if len(results) != len(types) or any(each is None for each in results):
                    raise Error(
                        f"the implementation of {self.name} must return {len(types)} array(s) "
                        f"({line})"
                    )
                return [
                    _arrays.to_raw(_arrays.rounded(*each), each[1]) for each in zip(results, types)
                ]

        native.set_implementation(run, line)


def _result_type(given: Any) -> tuple[str, list[int]]:
    if isinstance(given, _ShapeOperand):
        return given._ask(0, "element type"), given._ask(1, "rank")
    if not (isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], Sequence)):
        raise TypeError(f"the type of a result is an operand or (shape, dtype), not {given!r}")

    def element(size: Any) -> int:
        if size is None or (isinstance(size, numbers.Integral) and operator.index(size) < 0):
            return _core.UNKNOWN_DIM
        return _dims.Dim(size)._element

    return _arrays.named_type(given[1]), [element(size) for size in given[0]]


def _restore(function: Function, arguments: dict[str, Any], code: Function | None) -> UserOp:
    with _names.scope.of({}):
        restored = UserOp(function, **arguments)
    restored._code = code
    return restored


@overload
def define_op(
    function: Function,
    /,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    shapes: Function | None = None,
) -> UserOp: ...
@overload
def define_op(
    *, inputs: Names | None = None, outputs: Names | None = None, shapes: Function | None = None
) -> Callable[[Function], UserOp]: ...
def define_op(
    function: Function | None = None,
    /,
    *,
    inputs: Names | None = None,
    outputs: Names | None = None,
    shapes: Function | None = None,
) -> UserOp | Callable[[Function], UserOp]:
    """Makes an op of `function(op, x, ..., attribute=default)`, which returns its body.

    `*parts` is a list of operands, and an operand with the default None may be absent. `inputs` and
    `outputs` name the slots. The body may read `dtype`, `ndim` and `shape` of its operands.

    With `shapes`, the op has no body, and the function is its implementation. `shapes` takes the
    same arguments, and returns for each result an operand of its type, or `(shape, dtype)`.
    """
    make = functools.partial(UserOp, inputs=inputs, outputs=outputs, shapes=shapes)
    return make if function is None else make(function)
