"""NumPy arrays to and from tensors. NumPy is imported late, since the command seldom needs it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from oarlock._errors import Error

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    Array: TypeAlias = NDArray[Any]
    # One batch, several, or a file or folder as `--input` takes it.
    Data: TypeAlias = (
        Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike]] | str | os.PathLike[str]
    )
    # Element type, shape, bytes, LoD, and the rows and height of a SelectedRows.
    Raw: TypeAlias = tuple[str, list[int], Array, list[list[int]], tuple[list[int], int] | None]

# NumPy's name, and Paddle's number.
_TYPES = {
    "bool": ("bool", 0),
    "i16": ("int16", 1),
    "i32": ("int32", 2),
    "i64": ("int64", 3),
    "f16": ("float16", 4),
    "f32": ("float32", 5),
    "f64": ("float64", 6),
    "u8": ("uint8", 20),
    "i8": ("int8", 21),
    "c64": ("complex64", 23),
    "c128": ("complex128", 24),
    "u16": ("uint16", 36),
    "u32": ("uint32", 37),
    "u64": ("uint64", 38),
}
# NumPy lacks these, so they are given as their bits, as Paddle gives them.
_BITS = {"bf16": "u16", "f8e4m3": "u8", "f8e5m2": "u8", "size_t": "u64"}
# Their names in Paddle and in the package ml_dtypes, and Paddle's numbers.
_NARROW = {"bf16": ("bfloat16", 22), "f8e4m3": ("float8_e4m3fn", 32), "f8e5m2": ("float8_e5m2", 33)}
_NAMES = {long_name: name for name, (long_name, _) in (_TYPES | _NARROW).items()}


@cache
def numpy_type(name: str) -> np.dtype[Any] | None:
    import numpy as np

    name = _BITS.get(name, name)
    return np.dtype(_TYPES[name][0]) if name in _TYPES else None


def type_name(dtype: DTypeLike) -> str:
    import numpy as np

    return _name_of(np.dtype(dtype))


@cache  # NumPy takes longer to spell a type than a small op takes to run.
def _name_of(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _NAMES:
        raise TypeError(f"a tensor cannot hold elements of type {dtype}")
    return _NAMES[dtype.name]


def named_type(dtype: DTypeLike) -> str:
    """The type that a user means. As in Paddle, uint16 means bfloat16."""
    text = str(dtype).removeprefix("paddle.")
    name = _NAMES.get(text) or (text if text in _NARROW else type_name(dtype))
    return "bf16" if name == "u16" else name


def type_number(dtype: DTypeLike) -> int:
    return (_TYPES | _NARROW)[named_type(dtype)][1]


def rounded(given: ArrayLike, declared: str) -> Array:
    """Floats as the nearest ones of the declared type; anything else as it is."""
    import numpy as np

    array, dtype = np.asarray(given), numpy_type(declared)
    if array.dtype.kind == "f" and declared == "bf16":
        bits = array.astype(np.float32).view(np.uint32).astype(np.uint64)
        nearest = (bits + 0x7FFF + (bits >> np.uint64(16)) % np.uint64(2)) // np.uint64(1 << 16)
        return np.where(np.isnan(array), 0x7FC0, nearest).astype(np.uint16)
    floats = dtype is not None and array.dtype.kind == dtype.kind == "f"
    return array.astype(dtype, copy=False) if floats else array


def to_raw(given: ArrayLike, declared: str = "") -> Raw:
    import numpy as np

    array = np.asarray(given)
    name = _name_of(array.dtype)
    flat = np.ascontiguousarray(array, None if name in _NARROW else numpy_type(name)).reshape(-1)
    name = declared if _BITS.get(declared) == name else name
    return name, list(array.shape), flat.view(np.uint8), [], None


def from_raw(raw: Raw) -> Array:
    dtype = numpy_type(raw[0])
    if dtype is None:
        raise Error(f"NumPy has no type for {raw[0]}")
    return raw[2].view(dtype).reshape(raw[1])


def to_raws(arrays: Mapping[str, ArrayLike], declared: Mapping[str, str]) -> dict[str, Raw]:
    if not isinstance(arrays, Mapping):
        raise TypeError(f"expected a mapping from names to arrays, not {type(arrays).__name__}")
    return {name: to_raw(array, declared.get(name, "")) for name, array in arrays.items()}


def to_batches(data: Data | None, declared: Mapping[str, str]) -> str | list[dict[str, Raw]]:
    if isinstance(data, (str, bytes, os.PathLike)):
        return os.fsdecode(data)
    batches = [data] if isinstance(data, Mapping) else () if data is None else data
    return [to_raws(batch, declared) for batch in batches]


def from_raws(raws: Mapping[str, Raw]) -> dict[str, Array]:
    """Sequence offsets become `x.lod0`, as in an .npz file."""
    import numpy as np

    arrays = {}
    for name, raw in raws.items():
        arrays[name] = from_raw(raw)
        for level, offsets in enumerate(raw[3]):
            arrays[f"{name}.lod{level}"] = np.array(offsets, np.int64)
    return arrays
