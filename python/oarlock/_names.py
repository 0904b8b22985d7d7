"""Which op types, slots and attributes there are, and what a wrong name was meant to be."""

import contextlib
import functools
import json
import re
import threading
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn, TypeVar

from oarlock import _core, _paddle_ops
from oarlock._errors import Error, suggestion
from oarlock._signatures import slot_name

Item = TypeVar("Item")

# Attributes that Paddle takes on many ops, for its own tools and back ends.
HINTS = _core.hints()

# Names for one thing in Paddle's Python API, in its ops and in NumPy, too unlike for spelling to
# connect them. The first that is known is suggested.
SYNONYMS = [
    group.split()
    for group in [
        "dim axis axes dims perm begin_norm_axis",
        "keep_dim keepdim keepdims",
        "out_dtype dtype",
        "ksize kernel_size kernel_sizes",
        "trans_x transpose_X transpose_x",
        "trans_y transpose_Y transpose_y",
        "data_layout data_format",
        "epsilon eps",
        "alpha slope negative_slope",
        "dropout_prob porder p",
        "dropout_implementation interp_method mode",
        "factor exponent",
        "value fill_value pad_value",
        "depth num_classes",
        "X Input",
        "Filter W Weight Scale",
        "Out Output Y Result",
        "elementwise_add add",
        "elementwise_sub subtract sub",
        "elementwise_mul multiply",
        "elementwise_div divide div",
        "elementwise_max maximum",
        "elementwise_min minimum",
        "elementwise_mod remainder mod",
        "reduce_max max",
        "reduce_min min",
        "reduce_prod prod",
        "lookup_table_v2 embedding",
        "fill_constant full",
        "conv2d conv",
        "pool2d max_pool2d avg_pool2d",
        "top_k_v2 topk",
    ]
]


class UnknownKeyword(Error, TypeError):
    """A bad name, as for any Error, and to Python a bad keyword argument."""


class Schema(NamedTuple):
    slots: dict[str, bool]  # Of the operands, and whether each is a list.
    attrs: list[str]
    interface: dict[str, Any]  # As in `oarlock ops --json`.


def read_schemas(encoded: str) -> dict[str, Schema]:
    def slots(interface: dict[str, Any]) -> dict[str, bool]:
        named = {slot_name(slot): slot.endswith("*") for slot in interface["inputs"]}
        return {name: named[name] for name in named if name not in interface["name_lists"]}

    return {
        type: Schema(slots(interface), list(interface["attrs"]), interface)
        for type, interface in json.loads(encoded).items()
    }


@functools.cache
def schemas() -> dict[str, Schema]:
    return read_schemas(_core.interfaces())


class _Scope(threading.local):
    """The users' ops that names stand for: those of this thread, or of the plugin that it runs."""

    def __init__(self) -> None:
        self.ops: dict[str, Any] = {}

    @contextlib.contextmanager
    def of(self, ops: dict[str, Any]) -> Iterator[None]:
        outer, self.ops = self.ops, ops
        try:
            yield
        finally:
            self.ops = outer


scope = _Scope()


# The types without a schema that this process has met, in `op("my_op")` or in a model.
own_types: set[str] = set()


def suggest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """As `suggestion`, but it first tries another case and another word for the same thing."""
    by_lower = {each.lower(): each for each in known}
    groups = [group for group in SYNONYMS if name.lower() in map(str.lower, group)]
    for other in [name, *(other for group in groups for other in group)]:
        if other.lower() in by_lower:
            return f"; did you mean {by_lower[other.lower()]}?"
    return suggestion(name, by_lower.values(), cutoff)


def no_such(type: str, what: str, name: str, known: Collection[str], *others: str) -> str:
    """The message for a slot or an attribute that the op lacks; `others` may be suggested too."""
    own = [each for each in known if each not in HINTS]
    listed = f"its {what}s are {', '.join(own)}" if own else "it has none"
    near = suggest(name, known, 0.75) or suggest(name, [*known, *others])
    return f"{type} has no {what} {name} ({listed}){near}"


def check_attr(type: str, name: str, known: Collection[str], *slots: str, closed: bool) -> None:
    """Unless the list is `closed`, only a name that looks like one in it is a mistake."""
    if (
        name not in known
        and name not in HINTS
        and (closed or suggest(name, [*known, *slots], 0.75))
    ):
        raise UnknownKeyword(no_such(type, "attribute", name, known, *slots))


def check_type(type: str, present: Collection[str], pir: bool) -> None:
    """Refuses a type that neither the model has, nor Paddle, nor the user's own rules."""
    if not isinstance(type, str):
        raise TypeError(f"an op type is a str, not {type!r}")
    if type in present:
        return own_types.update({type} - schemas().keys())
    known = [*schemas(), *_paddle_ops.PROGRAM_DESC]
    if pir:
        known = [f"pd_op.{name}" for name in known + _paddle_ops.PIR]
        known += "builtin.combine builtin.parameter builtin.set_parameter builtin.slice".split()
        known += "builtin.shadow_output builtin.split cf.yield".split()
    forward = re.sub(r"(_double|_triple)?(_grad)+$", "", type.removesuffix("_") if pir else type)
    if type in own_types or type in scope.ops or forward in known:
        return None
    if pir and "." not in type:
        near = suggest(f"pd_op.{type}", present, 0.9)
        raise Error(f"this is a PIR program, so it has no op {type} until it is lowered{near}")
    raise Error(f"there is no op {type}{suggest(type, [*present, *schemas(), *known])}")


class Members(dict[str, Item]):
    """An op's slots or attributes."""

    def __init__(self, type: str, what: str, items: dict[str, Item]) -> None:
        super().__init__(items)
        self._owner = type, what

    def __missing__(self, name: str) -> NoReturn:
        raise KeyError(no_such(*self._owner, str(name), self))
