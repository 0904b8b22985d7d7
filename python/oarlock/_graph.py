"""Ops, values, variables and weights: live views of a model, each of which keeps it alive."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from oarlock import _arrays, _core, _dims, _expr, _names
from oarlock._errors import Error, suggestion

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from oarlock._expr import Operand


def intact(store: _core.Store) -> _core.Store:
    """The store, for work that may read the weights."""
    store.check_files()
    return store


class _Handle:
    __slots__ = ("_handle", "_store")

    def __init__(self, store: _core.Store, handle: int) -> None:
        self._store = store
        self._handle = handle

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Handle)
            and self._store is other._store
            and self._handle == other._handle
        )

    def __hash__(self) -> int:
        return hash(self._handle)

    def __repr__(self) -> str:
        try:
            text = self._describe()
        except Error as error:
            text = f"({error})"
        return f"<oarlock.{type(self).__name__} {text}>"

    def _describe(self) -> str:
        raise NotImplementedError


class _Typed(_Handle):
    __slots__ = ()

    def _type(self) -> tuple[str, str, list[int] | None]:
        raise NotImplementedError

    @property
    def type(self) -> str:
        """As in the text form: "f32[?,8]"."""
        return self._type()[0]

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None if it is unknown. bfloat16 reads as uint16."""
        return _arrays.numpy_type(self._type()[1])

    @property
    def shape(self) -> tuple[int, ...] | None:
        """With -1 for an unknown size; None if even the rank is unknown."""
        dims = self._type()[2]
        return None if dims is None else tuple(dims)


class Op(_Handle):
    """An op. Once it is erased, all but `erased` raises Error.

    Each edit is one rewrite, made wholly or not at all. If the rewriter declines it, it raises
    Declined; in a pass it returns False, and the reason goes to the report.
    """

    __slots__ = ()

    @property
    def erased(self) -> bool:
        """Whether an edit or a pass has removed it."""
        return self._store.op_erased(self._handle)

    @property
    def type(self) -> str:
        """Paddle's name for it, such as "conv2d"."""
        return self._store.op_type(self._handle)

    @property
    def inputs(self) -> Mapping[str, tuple[Value, ...]]:
        """The operands by slot, without those that are absent."""
        return self._slots("input", self._store.op_inputs(self._handle))

    @property
    def outputs(self) -> Mapping[str, tuple[Value, ...]]:
        """The results by slot, without those that are absent."""
        return self._slots("output", self._store.op_outputs(self._handle))

    @property
    def result(self) -> Value:
        """The first result that it writes and that is no by-product."""
        handle = self._store.op_result(self._handle)
        if handle is None:
            raise Error(f"{self.type} has no main result")
        return Value(self._store, handle)

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The stored attributes, and the defaults of the others. `set_attrs` changes them."""
        attrs = self._store.op_attrs(self._handle)
        return MappingProxyType(_names.Members(self.type, "attribute", attrs))

    @property
    def regions(self) -> list[Region]:
        """The bodies of a loop or a branch."""
        return [
            Region([Value(self._store, h) for h in arguments], [Op(self._store, h) for h in ops])
            for arguments, ops in self._store.op_regions(self._handle)
        ]

    def input(self, slot: str, index: int = 0) -> Value:
        """One operand, by its slot."""
        inputs = self.inputs
        if index >= len(inputs.get(slot, ())):
            near = "" if slot in inputs else _names.suggest(slot, inputs)
            raise Error(
                f"{self.type} has no input {slot}[{index}]; its slots are {list(inputs)}{near}"
            )
        return inputs[slot][index]

    def replace(self, new: Operand) -> bool:
        """Puts an expression or a value in its place, with the name and flags of its result.

        Ops that nothing reads any more are erased with it.
        """
        return self._store.replace_op(self._handle, _expr.result(new, self._store))

    def set_input(self, slot: str, new: Operand, index: int = 0) -> bool:
        """Changes one operand. The types of the results must stay as they are."""
        self.input(slot, index)  # Raises if there is none.
        stored = self._store.op_inputs(self._handle)[slot]
        position = [i for i, handle in enumerate(stored) if handle is not None][index]
        return self._store.set_input(self._handle, slot, position, _expr.result(new, self._store))

    def set_attrs(self, /, **attrs: Any) -> bool:
        """Changes attributes. The types of the results must stay as they are."""
        schema = _names.schemas().get(self.type)
        known = dict.fromkeys([*self.attrs, *(schema.attrs if schema else ())])
        for name in attrs:
            _names.check_attr(self.type, name, known, closed=schema is not None)
        values = {name: _expr.attribute(name, value) for name, value in attrs.items()}
        return self._store.set_attrs(self._handle, values)

    def erase(self) -> bool:
        """Removes an op whose results nothing reads."""
        return self._store.erase(self._handle)

    def _slots(
        self, what: str, slots: dict[str, list[int | None]]
    ) -> Mapping[str, tuple[Value, ...]]:
        values = {
            slot: tuple(Value(self._store, handle) for handle in handles if handle is not None)
            for slot, handles in slots.items()
        }
        present = {slot: values[slot] for slot in values if values[slot]}
        return MappingProxyType(_names.Members(self.type, what, present))

    def _describe(self) -> str:
        return self._store.op_text(self._handle)


class Region(NamedTuple):
    """The body of a loop or a branch, as it was when it was asked for."""

    arguments: list[Value]
    ops: list[Op]


class Value(_Typed, _expr.Leaf):
    """One write of a variable. Once its op is erased, every use raises Error."""

    __slots__ = ()

    @property
    def name(self) -> str:
        """That of its variable, which other values may share; in PIR, an output has its own."""
        return self._store.value_name(self._handle)

    @property
    def dims(self) -> tuple[_dims.Dim, ...] | None:
        """Its shape as expressions of the inputs' dimensions; None if the rank is unknown."""
        return _dims.from_elements(self._store.value_dims(self._handle))

    @property
    def variable(self) -> Variable:
        """Its home, which has its flags."""
        return Variable(self._store, self._store.value_variable(self._handle))

    @property
    def op(self) -> Op | None:
        """The op that writes it; None for a weight, or an argument of the program or a region."""
        handle = self._store.value_op(self._handle)
        return None if handle is None else Op(self._store, handle)

    @property
    def users(self) -> list[Op]:
        """The ops that read it, in order."""
        return [Op(self._store, handle) for handle in self._store.value_users(self._handle)]

    @property
    def constant(self) -> _arrays.Array | None:
        """The read-only elements of a constant or of a weight that no op writes; else None."""
        raw = self._store.value_constant(self._handle)
        return None if raw is None else _arrays.from_raw(raw)

    def replace(self, new: Operand) -> bool:
        """Gives its readers another value, which may be computed from this one.

        It is declined as the edits of an Op are.
        """
        return self._store.replace_value(self._handle, _expr.result(new, self._store))

    def _type(self) -> tuple[str, str, list[int] | None]:
        return self._store.value_type(self._handle)

    def _describe(self) -> str:
        return f"{self.name}: {self.type}"


class Variable(_Typed):
    """A declared name with its flags. A pass may set one only if it has `changes_flags=True`."""

    __slots__ = ()

    @property
    def name(self) -> str:
        """The pass `rename` changes it."""
        return self._store.variable_name(self._handle)

    @property
    def persistable(self) -> bool:
        """Whether it lasts from one step to the next."""
        return self._store.variable_flags(self._handle)[0]

    @property
    def is_parameter(self) -> bool:
        """Whether Paddle takes it for a parameter. May be set."""
        return self._store.variable_flags(self._handle)[1]

    @is_parameter.setter
    def is_parameter(self, value: bool) -> None:
        self._store.set_flag(self._handle, True, bool(value))

    @property
    def stop_gradient(self) -> bool:
        """May be set, which changes no op: the pass `freeze` also drops a parameter's update."""
        return self._store.variable_flags(self._handle)[2]

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        self._store.set_flag(self._handle, False, bool(value))

    def _type(self) -> tuple[str, str, list[int] | None]:
        return self._store.variable_type(self._handle)

    def _describe(self) -> str:
        flags = [f for f in ("persistable", "is_parameter", "stop_gradient") if getattr(self, f)]
        return " ".join([f"{self.name}: {self.type}", *flags])


class Variables(Mapping[str, Variable]):
    def __init__(self, store: _core.Store) -> None:
        self._store = store

    def __getitem__(self, name: str) -> Variable:
        handle = self._store.find_variable(name) if isinstance(name, str) else None
        if handle is None:
            raise KeyError(name)
        return Variable(self._store, handle)

    def __iter__(self) -> Iterator[str]:
        return iter(self._store.variables())

    def __len__(self) -> int:
        return len(self._store.variables())

    def __repr__(self) -> str:
        return f"<{len(self)} variables>"


class Weights(Mapping[str, "_arrays.Array"]):
    """A model's weights by name, as read-only arrays over its own memory or its mapped file.

    An array stays valid, and keeps its elements, whatever becomes of the model or the file. To
    change a weight, assign to its name; the new array is copied.
    """

    def __init__(self, store: _core.Store) -> None:
        self._store = store

    def __getitem__(self, name: str) -> _arrays.Array:
        raw = self._store.variable_weight(Variables(self._store)[name]._handle)
        if raw is None:
            raise KeyError(name)
        return _arrays.from_raw(raw)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __setitem__(self, name: str, array: ArrayLike) -> None:
        self.update({name: array})

    def update(self, arrays: Mapping[str, ArrayLike]) -> None:
        """Sets several weights, all or none. Floats are rounded to the declared type."""
        variables = Variables(self._store)
        raws = {}
        for name, given in arrays.items():
            if name not in variables:
                raise Error(f"there is no variable {name}{suggestion(str(name), variables)}")
            declared = variables[name]._type()[1]
            raws[name] = _arrays.to_raw(_arrays.rounded(given, declared), declared)
        intact(self._store).set_weights(raws)

    def __repr__(self) -> str:
        return f"<{len(self)} weights>"

    def _names(self) -> list[str]:
        has_weight = self._store.variable_has_weight
        return [name for name, each in self._store.variables().items() if has_weight(each)]

    def _raws(self) -> dict[str, _arrays.Raw]:
        store = intact(self._store)
        raws = {name: store.variable_weight(handle) for name, handle in store.variables().items()}
        return {name: raw for name, raw in raws.items() if raw is not None}
