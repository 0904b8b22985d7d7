"""Checks of the arguments that several functions take."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

Names: TypeAlias = str | Iterable[str]
Path: TypeAlias = str | os.PathLike[str]
Shapes: TypeAlias = Mapping[str, Sequence[int]]


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def bounded(name: str, given: int, low: int, high: int = 2**63 - 1) -> int:
    if operator.index(given) < low:
        raise ValueError(f"{name} must be at least {low}")
    if given > high:
        raise ValueError(f"{name} must be at most {high}")
    return operator.index(given)


def seconds(timeout: float) -> float:
    if not timeout >= 0:
        raise ValueError("timeout must be a number of seconds")
    return float(timeout)


def path_text(path: Path | None) -> str:
    text = "" if path is None else os.fsdecode(path)
    if "\0" in text:
        raise ValueError("a path cannot hold a null character")
    return text
