"""Dimensions as expressions of the sizes that a model's inputs leave open."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import SupportsIndex

from oarlock import _core
from oarlock._errors import Declined, Error

_LIMIT = 1 << 62


class Dim:
    """A number, or an expression such as `past+length`, in which `/` rounds down.

    `==` is true if the two are equal at all sizes. An order that cannot be shown raises Error.
    """

    __slots__ = ("_element",)

    def __init__(self, given: str | SupportsIndex) -> None:
        """From a number, a name, or an expression as it prints."""
        self._element: int = _core.dim_parse(given) if isinstance(given, str) else _element(given)

    @property
    def number(self) -> int | None:
        """None if it is open."""
        return self._element if _core.dim_is_number(self._element) else None

    @property
    def names(self) -> tuple[str, ...]:
        """The inputs' dimensions that it depends on, in alphabetical order."""
        return tuple(_core.dim_names(self._element))

    @property
    def known(self) -> bool:
        """Whether the sizes of the inputs decide it. If not, it depends on data."""
        return _core.dim_follows_from_names(self._element)

    def evaluate(self, sizes: Mapping[str, int] | None = None, /, **more: int) -> int:
        """Its value, given the sizes of its names. Others are ignored."""
        given = {name: _element(size) for name, size in {**(sizes or {}), **more}.items()}
        value = _dim(_core.dim_evaluate(self._element, given))
        if value.number is not None:
            return value.number
        if not self.known:
            raise Error(f"{self} does not follow from the sizes of the inputs")
        if missing := [name for name in self.names if name not in given]:
            raise Error(f"{self} needs the size of {' and '.join(missing)}")
        raise Error(f"{self} has no value at these sizes")

    def __index__(self) -> int:
        return self.evaluate()

    def __str__(self) -> str:
        return _core.dim_text(self._element)

    __repr__ = __str__

    def __reduce__(self) -> tuple[type[Dim], tuple[str]]:
        return Dim, (str(self),)

    def __hash__(self) -> int:
        return hash(self._element)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SupportsIndex):
            return NotImplemented
        if not isinstance(other, Dim):
            return self.number == other
        return self._element == other._element != _core.UNKNOWN_DIM

    def __ge__(self, other: SupportsIndex) -> bool:
        if _core.dim_at_least(self._element, _element(other)):
            return True
        if _core.dim_at_least(_element(other), (self + 1)._element):
            return False
        raise Error(f"the order of {self} and {other} depends on the sizes")

    def __lt__(self, other: SupportsIndex) -> bool:
        return not self >= other

    def __le__(self, other: SupportsIndex) -> bool:
        return Dim(other) >= self

    def __gt__(self, other: SupportsIndex) -> bool:
        return not self <= other

    def __add__(self, other: SupportsIndex) -> Dim:
        return _dim(_core.dim_add(self._element, _element(other)))

    def __mul__(self, other: SupportsIndex) -> Dim:
        return _dim(_core.dim_mul(self._element, _element(other)))

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: SupportsIndex) -> Dim:
        return self + Dim(other) * -1

    def __rsub__(self, other: SupportsIndex) -> Dim:
        return Dim(other) - self

    def __floordiv__(self, other: SupportsIndex) -> Dim:
        if Dim(other) == 0:
            raise ZeroDivisionError(f"{self} is divided by zero")
        return _dim(_core.dim_div(self._element, _element(other)))

    def __rfloordiv__(self, other: SupportsIndex) -> Dim:
        return Dim(other) // self

    def __mod__(self, other: SupportsIndex) -> Dim:
        return self - self // other * other


def require_equal(
    a: SupportsIndex | Iterable[SupportsIndex], b: SupportsIndex | Iterable[SupportsIndex]
) -> None:
    """For a rule: raises Declined, with the reason, unless two dimensions are equal at all sizes.

    It also takes two shapes, such as `value.dims`.
    """
    left, right = ([*x] if isinstance(x, Iterable) else [x] for x in (a, b))
    if len(left) != len(right):
        raise Declined(f"{left} and {right} differ in rank")
    for x, y in zip(left, right):
        if reason := _core.dim_why_not_equal(_element(x), _element(y)):
            raise Declined(reason)


def from_elements(elements: Iterable[int] | None) -> tuple[Dim, ...] | None:
    return None if elements is None else tuple(map(_dim, elements))


def _dim(element: int) -> Dim:
    dim = Dim.__new__(Dim)
    dim._element = element
    return dim


def _element(given: SupportsIndex) -> int:
    if isinstance(given, Dim):
        return given._element
    number = operator.index(given)
    if abs(number) > _LIMIT:
        raise OverflowError(f"{number} is too large for a dimension")
    return number
