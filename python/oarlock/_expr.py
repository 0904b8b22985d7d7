"""Expressions over ops. One language gives the patterns of rules, their results, and edits."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from oarlock import _arrays, _core, _names
from oarlock._errors import Error
from oarlock._names import schemas
from oarlock._records import Part

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    Operand: TypeAlias = "Expr | Leaf | float | _arrays.Array"

# The matcher recurses once for each.
MAX_PARTS = 256


class Leaf:
    """A Value, as an expression sees it."""

    __slots__ = ()
    _store: _core.Store
    _handle: int


class Expr:
    """An op on its operands, a constant, or a placeholder, as `oarlock.op` makes them.

    In a pattern, an Expr that is used twice must match one value. The methods are for patterns;
    each changes the Expr and returns it.
    """

    def __init__(self, part: Part, operands: Sequence[Any] = ()) -> None:
        self._part = part
        self._operands = [_operand(operand) for operand in operands]
        self._slots: dict[str, list[Any]] = {}

    def where(self, *, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None) -> Expr:
        """Matches only values of this shape, in which -1 is any size, and of this element type."""
        if shape is not None:
            self._change(shape=list(shape))
        return self if dtype is None else self._change(dtype=_arrays.named_type(dtype))

    def shared(self) -> Expr:
        """Matches this inner op even if ops outside the match read it."""
        return self._change(shared=True)

    def any_attrs(self) -> Expr:
        """Lets the attributes that the pattern does not give differ from their defaults."""
        return self._change(free_attrs="*")

    def any_inputs(self) -> Expr:
        """Lets the op have further operands."""
        return self._change(any_inputs=True)

    def __repr__(self) -> str:
        return f"<oarlock.Expr {' or '.join(self._part.types) or self._part.kind}>"

    def _change(self, **fields: Any) -> Expr:
        self._part = self._part._replace(**fields)
        return self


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
            return Expr(Part("constant"))
        if not isinstance(value, numbers.Real):
            return Expr(Part("constant", array=_arrays.to_raw(value, "bf16")))
        return Expr(Part("scalar", number=cast(float, value), tolerance=float(tolerance)))

    def scalar(self) -> Expr:
        """Matches any constant with one element."""
        return Expr(Part("scalar"))

    def either(self, first: Expr, *others: Expr) -> Expr:
        """Matches the first of several patterns that fits."""
        return Expr(Part("either"), [first, *others])

    def weight(self, array: ArrayLike, *sources: Expr | Leaf) -> Expr:
        """A new weight: a parameter if any source is, which stops gradients if all of them do."""
        return Expr(Part("weight", array=_arrays.to_raw(array, "bf16")), sources)


op = Ops()


def _operand(given: Any) -> Any:
    if isinstance(given, Expr | Leaf):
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
    part = Part("op", types, attrs={}, own_attrs=not strict)
    expr = Expr(part, [item for operand in operands for item in listed(operand)])
    taken = [slot for type in types for slot in _positional_slots(type, len(expr._operands))]
    known = [schemas()[type] for type in types if type in schemas()]
    all_known = len(known) == len(types)
    slots = {slot: None for schema in known for slot in schema.slots}
    attrs = {attr: None for schema in known for attr in schema.attrs}
    for name, value in named.items():
        if name in taken:
            raise TypeError(f"the slot {name} of {types[0]} is given twice")
        if name in slots or any(isinstance(v, Expr | Leaf) for v in listed(value)):
            # A pattern finds the operand behind a VAR attribute by the attribute's name.
            if all_known and name not in slots and (strict or name not in attrs):
                raise _names.UnknownKeyword(_names.no_such(types[0], "slot", name, slots))
            expr._slots[name] = [_operand(item) for item in listed(value)]
            continue
        if all_known:
            _names.check_attr(types[0], name, attrs, *slots, closed=strict)
        if value is ...:
            expr._change(free_attrs=f"{expr._part.free_attrs} {name}")
        else:
            part.attrs[name] = attribute(name, value)
    return expr


def _flatten(root: Any, describe: Callable[[Any], Part]) -> tuple[list[Part], dict[Any, int]]:
    """The parts, the root last, and the position of each. `describe` gives one without operands."""
    parts: list[Part] = []
    positions: dict[Any, int] = {}

    def visit(expr: Any) -> int:
        if expr not in positions:
            part = describe(expr)
            if part.value is None and part.matched is None:
                operands = [visit(operand) for operand in expr._operands]
                slots = [(slot, visit(item)) for slot in expr._slots for item in expr._slots[slot]]
                part = part._replace(operands=operands, slots=slots)
            positions[expr] = len(parts)
            parts.append(part)
        return positions[expr]

    visit(root)
    return parts, positions


def pattern(root: object) -> tuple[list[Part], dict[Expr, int]]:
    def describe(expr: object) -> Part:
        if not isinstance(expr, Expr) or expr._part.array is not None:
            raise TypeError(f"a pattern cannot hold {expr!r}; op.const() matches any constant")
        if any(len(operands) != 1 for operands in expr._slots.values()):
            raise TypeError("in a pattern, a slot that is given by name takes one operand")
        number = expr._part.number
        return expr._part._replace(number=None if number is None else float(number))

    if not isinstance(root, Expr) or root._part.kind not in ("op", "either"):
        raise TypeError(f"a pattern must end in an op, not in {root!r}")
    parts, positions = _flatten(root, describe)
    if len(parts) > MAX_PARTS:
        raise ValueError(f"a pattern may have at most {MAX_PARTS} parts")
    return parts, positions


def result(
    root: Operand, store: _core.Store | None, matched: Mapping[Expr, int] | None = None
) -> list[Part]:
    """It may use the values of `store`, and the parts of a pattern that are `matched`."""

    def describe(expr: Expr | Leaf) -> Part:
        if isinstance(expr, Leaf):
            if store is None:
                raise TypeError(f"a rule is for any model, and so cannot hold {expr!r}")
            if expr._store is not store:
                raise Error(f"{expr!r} belongs to another model")
            return Part(value=expr._handle)
        if matched and expr in matched:
            return Part(matched=matched[expr])
        part = expr._part
        if part.number is not None:  # The array keeps the digits of a large integer.
            return part._replace(number=float(part.number), array=_arrays.to_raw(part.number))
        if part.kind != "op" and part.array is None:
            raise TypeError("the result uses a placeholder that is not in the pattern")
        if len(part.types) > 1 or part.free_attrs:
            raise TypeError(
                f"the {part.types[0]} of a result must have one type, and definite attributes"
            )
        return part

    return _flatten(_operand(root), describe)[0]
