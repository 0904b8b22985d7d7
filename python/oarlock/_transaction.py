"""Any number of edits as one rewrite."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any

from oarlock import _arrays, _core, _expr
from oarlock._arguments import bounded
from oarlock._errors import Error
from oarlock._graph import Op, Value
from oarlock._records import Part

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from oarlock._expr import Operand, Operands


class AtLimit(BaseException):
    """Ends a pass that may make no further rewrite, as under bisection."""


class Transaction:
    """What `with model.edit() as edit:` gives. All edits in the block are one rewrite.

    Those of ops, values and weights are too, and may change types there. The model is verified as
    a whole at the end. If that or any edit fails, or the block raises, the model is as it was.
    """

    def __init__(self, store: _core.Store, name: str) -> None:
        self._store, self._name = store, name

    def __enter__(self) -> Transaction:
        if not self._store.begin_edit(self._name):
            raise AtLimit
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._store.end_edit(kind is None)

    def add(self, expr: Operand, name: str = "") -> Value:
        """Builds an expression now, and returns its value. One that nothing reads is dropped.

        New ops go to the end of the innermost block that their operands are in, unless `before` or
        `after` says otherwise. Either way, an op moves ahead of a reader that needs it.
        """
        return Value(self._store, self._store.add(self._parts(expr), name))

    def input(
        self, name: str, shape: Sequence[int | str | None], dtype: DTypeLike = "float32"
    ) -> Value:
        """A new input. An open size is None, -1, or a name such as "batch"."""
        names = [size if isinstance(size, str) else "" for size in shape]
        dims = [
            -1 if size is None or isinstance(size, str) else operator.index(size) for size in shape
        ]
        for size in dims:
            bounded("a size", size, -1, 2**46)
        return Value(
            self._store, self._store.add_input(name, _arrays.named_type(dtype), dims, names)
        )

    def output(self, value: Operand, name: str = "") -> None:
        """Makes it a further output."""
        self._store.add_output(self._parts(value), name)

    def weight(self, name: str, array: ArrayLike, *, trainable: bool = True) -> Value:
        """A new parameter."""
        raw = _arrays.to_raw(array, "bf16")
        return Value(self._store, self._store.add_weight(name, raw, bool(trainable)))

    def state(self, name: str, array: ArrayLike) -> Value:
        """A new persistable that is no parameter, such as a counter or a cache."""
        return Value(self._store, self._store.add_state(name, _arrays.to_raw(array, "bf16")))

    def update(self, state: Value, value: Operand) -> None:
        """Gives a persistable the value that the next step finds."""
        self._store.update(self._own(state), self._parts(value))

    def before(self, op: Op) -> contextlib.AbstractContextManager[None]:
        """For a `with`, in which new ops go before this one."""
        return self._at(op, after=False)

    def after(self, op: Op) -> contextlib.AbstractContextManager[None]:
        """For a `with`, in which new ops go after this one, in the order in which they are made."""
        return self._at(op, after=True)

    def move(self, op: Op, *, before: Op | None = None, after: Op | None = None) -> None:
        """Moves an op next to another, which may be in or out of a loop or a branch."""
        place = before or after
        if place is None or (before and after):
            raise TypeError("give one of before= and after=")
        with self._at(place, after=before is None):
            self._store.move(self._own(op))

    def loop(
        self,
        initial: Sequence[Operand],
        condition: Callable[..., Operand],
        step: Callable[..., Operands],
    ) -> list[Value]:
        """Repeats `step` while `condition` holds, and returns the last values.

        Both functions get the present values, and may read any outer one.
        """
        handles = self._store.add_loop(
            self._list(initial),
            lambda values: self._parts(condition(*self._values(values))),
            lambda values: self._list(step(*self._values(values)), len(values)),
        )
        return self._values(handles)

    def branch(
        self, condition: Operand, if_true: Callable[[], Operands], if_false: Callable[[], Operands]
    ) -> list[Value]:
        """The values that one of the two functions gives. Only the ops of that side run."""
        handles = self._store.add_branch(
            self._parts(condition), lambda: self._list(if_true()), lambda: self._list(if_false())
        )
        return self._values(handles)

    def inline(self, op: Op, times: int = 1) -> None:
        """Replaces an op by its body, or a loop or branch by `times` copies of its region."""
        self._store.inline(self._own(op), bounded("times", times, 0))

    @contextlib.contextmanager
    def _at(self, op: Op, after: bool) -> Iterator[None]:
        outer = self._store.set_point(self._own(op), after)
        yield
        gone = outer is not None and self._store.op_erased(outer)
        self._store.set_point(None if gone else outer, False)

    def _own(self, given: Op | Value) -> int:
        if not isinstance(given, Op | Value):
            raise TypeError(f"expected an op or a value of the model, not {given!r}")
        if given._store is not self._store:
            raise Error(f"{given!r} belongs to another model")
        return given._handle

    def _parts(self, expr: Operand) -> list[Part]:
        return _expr.result(expr, self._store)

    def _list(self, given: Any, count: int = 1) -> list[Part]:
        return self._parts(_expr.several(given, count))

    def _values(self, handles: list[int]) -> list[Value]:
        return [Value(self._store, handle) for handle in handles]
