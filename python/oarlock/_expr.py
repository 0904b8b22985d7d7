"""Expressions over ops. One language gives the patterns of rules, their results, and edits."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from oarlock import _arrays, _core, _names, _signatures
from oarlock._errors import Error, caller
from oarlock._names import Schema, schemas
from oarlock._op_methods import OpMethods
from oarlock._records import Part

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    Operand: TypeAlias = "Expr | Leaf | float | _arrays.Array"
    Operands: TypeAlias = "Operand | Sequence[Operand]"

# The matcher recurses once for each part, and the builder once for each level.
MAX_PARTS = 256
MAX_DEPTH = 1000


class Leaf:
    """A Value, as an expression sees it."""

    __slots__ = ()
    _store: _core.Store
    _handle: int


class Expr:
    """An op on its operands, a constant, or a placeholder, as `oarlock.op` makes them.

    In a pattern, an Expr that is used twice must match one value; elsewhere it is built once. As an
    operand it stands for the op's main result. `expr["Indices"]` is another, and
    `values, indices = expr` gives them all. The methods that return the Expr are for patterns.
    """

    def __init__(self, part: Part, operands: Sequence[Any] = ()) -> None:
        self._part = part
        self._operands = [_operand(operand) for operand in operands]
        self._slots: dict[str, list[Any]] = {}
        self._schema: Schema | None = None
        self._results: dict[tuple[str, int], Expr] = {}

    def __getitem__(self, key: str | int) -> Expr:
        """A result of the op, by its slot or its position."""
        if not isinstance(key, str):
            return self.results()[key]
        outputs = self._outputs(by_products=True)
        if outputs and key not in outputs:
            raise KeyError(_names.no_such(self._part.types[0], "output", key, outputs))
        return self._result(key, 0)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.results())

    def results(self, count: int | None = None) -> list[Expr]:
        """The op's results, without by-products. `count` is the length of a list of results.

        It may be left out if the attribute `num` or `sections` gives it, or a list of operands.
        """
        attrs = self._part.attrs
        sections = attrs.get("sections")
        listed = attrs.get("num") or (len(sections) if isinstance(sections, list) else 0)
        if not listed and self._schema and any(list(self._schema.slots.values())[:1]):
            listed = len(self._operands)
        results: list[Expr] = []
        for slot, is_list in (self._outputs(by_products=False) or {"Out": bool(count)}).items():
            if is_list and not (count or listed):
                raise TypeError(f"say how many results {self._part.types[0]} has: .results(3)")
            results += [self._result(slot, i) for i in range((count or listed) if is_list else 1)]
        return results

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

    def _outputs(self, by_products: bool) -> dict[str, bool]:
        """The slots of the op's results, and whether each is a list."""
        if self._part.kind != "op":
            raise TypeError(f"{self!r} is no op, and so is just one value")
        interface = self._schema.interface if self._schema else {"outputs": []}
        return {
            _signatures.slot_name(slot): slot.endswith("*")
            for slot in interface["outputs"]
            if by_products
            or not (slot.endswith("?") or slot.rstrip("*") in interface["by_products"])
        }

    def _result(self, slot: str, index: int) -> Expr:
        if (slot, index) not in self._results:
            self._results[slot, index] = Expr(Part("result", results=[(slot, index)]), [self])
            self._change(results=list(self._results))
        return self._results[slot, index]

    def _change(self, **fields: Any) -> Expr:
        self._part = self._part._replace(**fields)
        return self


class Ops(OpMethods):
    """Makes expressions: `op.clip(x, min=0, max=6)`. A rule's first argument is `oarlock.op`.

    Positional operands fill the op's slots in order, and a keyword names a slot or an attribute. An
    operand is an Expr, a Value, a number or an array. In a pattern, the attribute `...` matches
    any value.
    """

    def __getattr__(self, type: str) -> Callable[..., Expr]:
        if type in schemas():
            return _method(type)
        if type in _names.scope.ops:
            return cast(Callable[..., Expr], _names.scope.ops[type])
        near = _names.suggest(type, [*schemas(), *_names.scope.ops])
        raise AttributeError(f"there is no op {type} with a schema (see op({type!r})){near}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *schemas(), *_names.scope.ops]

    def __call__(self, type: str, *others: str) -> Callable[..., Expr]:
        """An op whose type need not have a schema; in a pattern, any of several.

        It may have attributes that no schema has, unless they look like ones that it does.
        """
        if any(not isinstance(name, str) or name.split() != [name] for name in (type, *others)):
            raise TypeError("op() takes op types, each as one word")
        if not others and type not in schemas() and type in _names.scope.ops:
            return self.__getattr__(type)
        _names.own_types.update({type, *others} - schemas().keys())
        return functools.partial(
            operation, {each: schemas().get(each) for each in (type, *others)}, False
        )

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

    def weight(self, array: ArrayLike, *sources: Expr | Leaf, name: str = "") -> Expr:
        """A new weight: a parameter if any source is, which stops gradients if all of them do.

        A name that is taken gets a number.
        """
        return Expr(Part("weight", array=_arrays.to_raw(array, "bf16"), name=name), sources)


op = Ops()


@functools.cache
def _method(type: str) -> Callable[..., Expr]:
    schema = schemas()[type]

    def method(*operands: Any, **named: Any) -> Expr:
        return operation({type: schema}, True, *operands, **named)

    method.__name__, method.__qualname__ = type, f"op.{type}"
    method.__doc__ = _signatures.docstring(schema.interface)
    method.__signature__ = _signatures.signature(schema.interface)  # type: ignore[attr-defined]
    return method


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


def _positional_slots(type: str, schema: Schema | None, count: int) -> list[str]:
    if not count:
        return []
    if schema is None:
        near = _names.suggest(type, schemas(), 0.75)
        raise TypeError(f"{type} has no schema, so name the slot of each operand, as in X=x{near}")
    slots: list[str] = []
    for slot, is_list in schema.slots.items():
        slots += [slot] * (count if is_list else 1)
    if count > len(slots):
        raise TypeError(f"{type} takes at most {len(slots)} operands, not {count}")
    return slots[:count]


def operation(
    types: dict[str, Schema | None], strict: bool, /, *operands: Any, **named: Any
) -> Expr:
    part = Part("op", list(types), attrs={}, own_attrs=not strict, line=caller())
    expr = Expr(part, [item for operand in operands for item in listed(operand)])
    first, expr._schema = next(iter(types.items()))
    count = len(expr._operands)
    taken = [slot for each in types.items() for slot in _positional_slots(*each, count)]
    known = [schema for schema in types.values() if schema]
    all_known = len(known) == len(types)
    slots = {slot: None for schema in known for slot in schema.slots}
    attrs = {attr: None for schema in known for attr in schema.attrs}
    for name, value in named.items():
        if name in slots and value is None:
            continue
        if name in taken:
            raise TypeError(f"the slot {name} of {first} is given twice")
        if name in slots or any(isinstance(v, Expr | Leaf) for v in listed(value)):
            # A pattern finds the operand behind a VAR attribute by the attribute's name. Under the
            # name of an output stands the variable that it writes.
            allowed = name in slots or name in expr._outputs(True) or (not strict and name in attrs)
            if all_known and not allowed:
                raise _names.UnknownKeyword(_names.no_such(first, "slot", name, slots))
            expr._slots[name] = [_operand(item) for item in listed(value)]
            continue
        if all_known:
            _names.check_attr(first, name, attrs, *slots, closed=strict)
        if value is ...:
            expr._change(free_attrs=f"{expr._part.free_attrs} {name}")
        else:
            part.attrs[name] = attribute(name, value)
    return expr


def several(given: Any, count: int = 1) -> Expr:
    """A list of values as one Expr. Where `count` are wanted, an op stands for its results."""
    items = given.results() if isinstance(given, Expr) and count > 1 else listed(given)
    return Expr(Part("all"), items)


def _flatten(root: Any, describe: Callable[[Any], Part]) -> tuple[list[Part], dict[Any, int]]:
    """The parts, the root last, and the position of each. `describe` gives one without operands."""
    parts: list[Part] = []
    positions: dict[Any, int] = {}
    depths: list[int] = []
    pending: list[tuple[Any, Part | None]] = [(root, None)]
    while pending:
        expr, part = pending.pop()
        if expr in positions:
            continue
        visited, part = part is not None, part or describe(expr)
        depth = 0
        if part.value is None and part.matched is None:
            named = [(slot, item) for slot in expr._slots for item in expr._slots[slot]]
            below = [*expr._operands, *(item for _, item in named)]
            if not visited:
                pending += [(expr, part), *((item, None) for item in reversed(below))]
                continue
            depth = max((depths[positions[item]] + 1 for item in below), default=0)
            part = part._replace(
                operands=[positions[item] for item in expr._operands],
                slots=[(slot, positions[item]) for slot, item in named],
            )
        if depth > MAX_DEPTH:
            raise ValueError(f"an expression may be {MAX_DEPTH} ops deep; build it in steps")
        positions[expr] = len(parts)
        parts.append(part)
        depths.append(depth)
    return parts, positions


def pattern(root: object) -> tuple[list[Part], dict[Expr, int]]:
    def describe(expr: object) -> Part:
        if not isinstance(expr, Expr) or expr._part.array is not None:
            raise TypeError(f"a pattern cannot hold {expr!r}; op.const() matches any constant")
        if any(len(operands) != 1 for operands in expr._slots.values()):
            raise TypeError("in a pattern, a slot that is given by name takes one operand")
        number = expr._part.number
        return expr._part._replace(number=None if number is None else float(number))

    roots = listed(root)
    for each in roots or [root]:
        if not isinstance(each, Expr) or each._part.kind not in ("op", "either", "result"):
            raise TypeError(f"a pattern must end in an op, not in {each!r}")
    parts, positions = _flatten(several(roots) if len(roots) > 1 else roots[0], describe)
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
                raise TypeError(f"a rule or a body is for any model, and so cannot hold {expr!r}")
            if expr._store is not store:
                raise Error(f"{expr!r} belongs to another model")
            return Part(value=expr._handle)
        if matched and expr in matched:
            return Part(matched=matched[expr])
        part = expr._part if store is None else expr._part._replace(expr=expr)
        if part.number is not None:  # The array keeps the digits of a large integer.
            return part._replace(number=float(part.number), array=_arrays.to_raw(part.number))
        if part.kind not in ("op", "result", "all") and part.array is None:
            raise TypeError("the result uses a placeholder that is not in the pattern")
        if len(part.types) > 1 or part.free_attrs:
            raise TypeError(
                f"the {part.types[0]} of a result must have one type, and definite attributes"
            )
        return part

    return _flatten(_operand(root), describe)[0]
