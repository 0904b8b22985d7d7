"""Expressions over ops. One language gives the patterns of rules, their results, and edits."""

from __future__ import annotations

import enum
import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from oarlock import _arrays, _names
from oarlock._names import schemas

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from oarlock._graph import Value

    Operand: TypeAlias = "Expr | Value | float | _arrays.Array"

# The matcher recurses once for each.
MAX_PARTS = 256


class Expr:
    """An op on its operands, a constant, or a placeholder, as `oarlock.op` makes them.

    In a pattern, an Expr that is used twice must match one value. The methods are for patterns;
    each changes the Expr and returns it.
    """

    def __init__(self, kind: str, payload: Any = None, operands: Sequence[Any] = ()) -> None:
        self._kind = kind
        self._payload = payload
        self._operands = [_operand(operand) for operand in operands]
        self._slots: dict[str, list[Any]] = {}
        self._attrs: dict[str, Any] = {}
        self._free_attrs: list[str] = []
        self._any_inputs = False
        self._shared = False
        self._shape: list[int] | None = None
        self._dtype: str | None = None
        self._tolerance = 0.0

    def where(self, *, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None) -> Expr:
        """Matches only values of this shape, in which -1 is any size, and of this element type."""
        if shape is not None:
            self._shape = list(shape)
        if dtype is not None:
            self._dtype = _arrays.named_type(dtype)
        return self

    def shared(self) -> Expr:
        """Matches this inner op even if ops outside the match read it."""
        self._shared = True
        return self

    def any_attrs(self) -> Expr:
        """Lets the attributes that the pattern does not give differ from their defaults."""
        self._free_attrs.append("*")
        return self

    def any_inputs(self) -> Expr:
        """Lets the op have further operands."""
        self._any_inputs = True
        return self

    def __repr__(self) -> str:
        what = " or ".join(self._payload) if self._kind == "op" else self._kind
        return f"<oarlock.Expr {what}>"


class Ops:
    """Makes expressions: `op.clip(x, min=0, max=6)`. A rule's first argument is `oarlock.op`.

    Positional operands fill the op's slots in order, and a keyword names a slot or an attribute. An
    operand is an Expr, a Value, a number or an array. In a pattern, the attribute `...` matches
    any value.
    """

    def __getattr__(self, type: str) -> Callable[..., Expr]:
        if type not in schemas():
            near = _names.suggest(type, schemas())
            raise AttributeError(f"there is no op {type} with a schema (see op({type!r})){near}")
        return functools.partial(_operation, [type], True)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *schemas()]

    def __call__(self, type: str, *others: str) -> Callable[..., Expr]:
        """An op whose type need not have a schema; in a pattern, any of several.

        It may have attributes that no schema has, unless they look like ones that it does.
        """
        if any(not isinstance(name, str) or name.split() != [name] for name in (type, *others)):
            raise TypeError("op() takes op types, each as one word")
        _names.own_types.update({type, *others} - schemas().keys())
        return functools.partial(_operation, [type, *others], False)

    def const(self, value: ArrayLike | None = None, *, tolerance: float = 1e-7) -> Expr:
        """A number, within a relative tolerance; in a result also an array.

        With no value it matches any constant. A weight that no op writes is a constant, unless the
        goal is training.
        """
        if value is None:
            return Expr("constant")
        if not isinstance(value, numbers.Real):
            return Expr("array", _arrays.to_raw(value, "bf16"))
        number = Expr("number", value)
        number._tolerance = float(tolerance)
        return number

    def scalar(self) -> Expr:
        """Matches any constant with one element."""
        return Expr("scalar")

    def either(self, first: Expr, *others: Expr) -> Expr:
        """Matches the first of several patterns that fits."""
        return Expr("either", operands=[first, *others])

    def weight(self, array: ArrayLike, *sources: Expr | Value) -> Expr:
        """A new weight: a parameter if any source is, which stops gradients if all of them do."""
        return Expr("weight", _arrays.to_raw(array, "bf16"), sources)


op = Ops()


def _is_value(thing: object) -> bool:
    from oarlock._graph import Value

    return isinstance(thing, Value)


def _operand(given: Any) -> Any:
    if isinstance(given, Expr) or _is_value(given):
        return given
    if isinstance(given, numbers.Real) or hasattr(given, "__array__"):
        return op.const(given)
    raise TypeError(f"an operand is an Expr, a Value, a number or an array, not {given!r}")


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def attribute(name: str, value: Any) -> Any:
    """As `plain`, but an element type becomes Paddle's number for it."""
    if name.endswith("dtype") and not isinstance(value, numbers.Integral | list):
        return _arrays.type_number(value)
    return plain(name, value)


def plain(name: str, value: Any) -> Any:
    """As a bool, an int, a float or a str, or a list of one of them."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    items = [item.item() if hasattr(item, "item") else item for item in listed(value)]
    for kind, accepted in (bool, bool), (int, int), (float, (int, float)), (str, str):
        if all(isinstance(item, accepted) for item in items):
            items = [kind(item) for item in items]
            if kind is int and not all(-(2**63) <= item < 2**63 for item in items):
                raise OverflowError(f"{name} does not fit in 64 bits")
            return items if isinstance(value, list | tuple) else items[0]
    raise TypeError(f"{name} must be a number, a string or a list of either, not {value!r}")


def _positional_slots(type: str, count: int) -> list[str]:
    if not count:
        return []
    if type not in schemas():
        near = _names.suggest(type, schemas(), 0.75)
        raise TypeError(f"{type} has no schema, so name the slot of each operand, as in X=x{near}")
    slots: list[str] = []
    for slot, is_list in schemas()[type].slots.items():
        slots += [slot] * (count if is_list else 1)
    if count > len(slots):
        raise TypeError(f"{type} takes at most {len(slots)} operands, not {count}")
    return slots[:count]


def _operation(types: list[str], strict: bool, /, *operands: Any, **named: Any) -> Expr:
    expr = Expr("op", types, [item for operand in operands for item in listed(operand)])
    taken = [slot for type in types for slot in _positional_slots(type, len(expr._operands))]
    known = [schemas()[type] for type in types if type in schemas()]
    all_known = len(known) == len(types)
    slots = {slot: None for schema in known for slot in schema.slots}
    attrs = {attr: None for schema in known for attr in schema.attrs}
    for name, value in named.items():
        if name in taken:
            raise TypeError(f"the slot {name} of {types[0]} is given twice")
        if name in slots or any(isinstance(v, Expr) or _is_value(v) for v in listed(value)):
            # A pattern finds the operand behind a VAR attribute by the attribute's name.
            if all_known and name not in slots and (strict or name not in attrs):
                raise _names.UnknownKeyword(_names.no_such(types[0], "slot", name, slots))
            expr._slots[name] = [_operand(item) for item in listed(value)]
            continue
        if all_known:
            _names.check_attr(types[0], name, attrs, *slots, closed=strict)
        if value is ...:
            expr._free_attrs.append(name)
        else:
            expr._attrs[name] = attribute(name, value)
    return expr


class Part(NamedTuple):
    """A node of a pattern, for native/passes.cc. Operands are positions of earlier parts."""

    kind: str
    types: str
    operands: list[int]
    slots: dict[str, int]
    attrs: dict[str, Any]
    free_attrs: str
    any_inputs: bool
    shared: bool
    shape: list[int] | None
    dtype: str | None
    number: float
    tolerance: float


def pattern(root: object) -> tuple[list[Part], dict[Expr, int]]:
    """The parts, the root last, and the position of each Expr."""
    parts: list[Part] = []
    positions: dict[Expr, int] = {}

    def visit(expr: object) -> int:
        if not isinstance(expr, Expr) or expr._kind in ("array", "weight"):
            raise TypeError(f"a pattern cannot hold {expr!r}; op.const() matches any constant")
        if expr in positions:
            return positions[expr]
        if any(len(operands) != 1 for operands in expr._slots.values()):
            raise TypeError("in a pattern, a slot that is given by name takes one operand")
        parts.append(
            Part(
                kind=expr._kind,
                types=" ".join(expr._payload) if expr._kind == "op" else "",
                operands=[visit(operand) for operand in expr._operands],
                slots={slot: visit(operands[0]) for slot, operands in expr._slots.items()},
                attrs=dict(expr._attrs),
                free_attrs="*" if "*" in expr._free_attrs else " ".join(expr._free_attrs),
                any_inputs=expr._any_inputs,
                shared=expr._shared,
                shape=expr._shape,
                dtype=expr._dtype,
                number=float(expr._payload) if expr._kind == "number" else 0.0,
                tolerance=expr._tolerance,
            )
        )
        if len(parts) > MAX_PARTS:
            raise ValueError(f"a pattern may have at most {MAX_PARTS} parts")
        return positions.setdefault(expr, len(parts) - 1)

    if not isinstance(root, Expr) or root._kind not in ("op", "either"):
        raise TypeError(f"a pattern must end in an op, not in {root!r}")
    visit(root)
    return parts, positions


class Kind(enum.IntEnum):
    VALUE = 0
    PART = 1
    NUMBER = 2
    ARRAY = 3
    WEIGHT = 4
    OP = 5


class Step(NamedTuple):
    """A step of a Recipe in native/recipe.h. Operands are positions of earlier steps."""

    kind: int
    payload: Any
    sources: Sequence[int] = ()
    slots: dict[str, list[int]] | None = None
    attrs: dict[str, Any] | None = None


def recipe(
    root: Operand, handle_of: Callable[[Value], int], parts: Mapping[Expr, int] | None = None
) -> list[Step]:
    """The steps that build `root`, which may use the `parts` of a pattern."""
    steps: list[Step] = []
    made: dict[object, int] = {}
    matched = parts or {}

    def is_number(expr: object) -> bool:
        return isinstance(expr, Expr) and expr._kind == "number" and expr not in matched

    def operation(expr: Expr) -> Step:
        type, *others = expr._payload
        if others or expr._free_attrs:
            raise TypeError(f"the {type} of a result must have one type, and definite attributes")
        slots: dict[str, list[Any]] = {}
        for slot, operand in zip(_positional_slots(type, len(expr._operands)), expr._operands):
            slots.setdefault(slot, []).append(operand)
        slots |= expr._slots
        # A number takes the element type of the operands beside it, bar the condition of `where`.
        typed = [item for slot in slots if slot != "Condition" for item in slots[slot]]
        like = [visit(operand) for operand in typed if not is_number(operand)][:1]
        positions = {slot: [visit(item, like) for item in slots[slot]] for slot in slots}
        attrs = dict(expr._attrs)
        if type in schemas() and "interp_method" in schemas()[type].attrs:
            attrs.setdefault("interp_method", type.partition("_")[0])  # Not Paddle's "bilinear".
        return Step(Kind.OP, type, (), positions, attrs)

    def step(expr: Any, like: Sequence[int]) -> Step:
        if not isinstance(expr, Expr):
            return Step(Kind.VALUE, handle_of(expr))
        if expr in matched:
            return Step(Kind.PART, matched[expr])
        if expr._kind == "op":
            return operation(expr)
        if expr._kind == "number":
            return Step(Kind.NUMBER, _arrays.to_raw(expr._payload), like)
        if expr._kind == "array":
            return Step(Kind.ARRAY, expr._payload)
        if expr._kind == "weight":
            return Step(Kind.WEIGHT, expr._payload, [visit(source) for source in expr._operands])
        raise TypeError("the result uses a placeholder that is not in the pattern")

    def visit(expr: Any, like: Sequence[int] = ()) -> int:
        if expr not in made or is_number(expr):
            steps.append(step(expr, like))
            made[expr] = len(steps) - 1
        return made[expr]

    visit(_operand(root))
    return steps
